"""Serves the dashboard's files. They hold no data, so they need no token."""

import hashlib
from functools import cache
from pathlib import Path

from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

_FOLDER = Path(__file__).with_name("static")
_TYPE_BY_SUFFIX = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}

# Trusted types with no policy allowed make the browser refuse innerHTML and the like altogether.
_CONTENT_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; base-uri 'none'; "
    "form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)


def with_dashboard(app: ASGIApp) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        file = _file_by_path().get(scope["path"]) if scope.get("method") in ("GET", "HEAD") else None
        await (app if file is None else _answer(file, Headers(scope=scope)))(scope, receive, send)

    return serve


@cache
def _file_by_path() -> dict[str, Path]:
    """No path is ever made from a request."""
    files = (file for file in _FOLDER.rglob("*") if file.suffix in _TYPE_BY_SUFFIX)
    return {f"/{file.relative_to(_FOLDER.parent)}": file for file in files} | {"/": _FOLDER / "index.html"}


def _answer(file: Path, asked: Headers) -> Response:
    content = file.read_bytes()
    tag = f'"{hashlib.sha256(content).hexdigest()[:24]}"'
    headers = {"ETag": tag, "Cache-Control": "no-cache", "Content-Security-Policy": _CONTENT_POLICY}
    if tag in asked.get("If-None-Match", ""):
        return Response(status_code=304, headers=headers)
    return Response(content, headers=headers, media_type=_TYPE_BY_SUFFIX[file.suffix])
