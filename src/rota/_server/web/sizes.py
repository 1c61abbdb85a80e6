"""The limits on one request: how large its head and body may be, and how long the body may take to come."""

import asyncio
from collections.abc import Callable

from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from rota._model.units import format_memory
from rota._server.web.gate import visit_of

LARGEST_HEAD = 64 << 10
LARGEST_BODY = 4 << 20
MOST_VALUES = 50_000  # checking each takes the event loop some microseconds, and a wrong one many more
BODY_SECONDS = 60.0

_TOO_LARGE = f"The request is larger than the limit of {format_memory(LARGEST_BODY)}."


def within_sizes(app: ASGIApp, error: Callable[[int, str], ASGIApp]) -> ASGIApp:
    async def serve(scope: Scope, receive: Receive, send: Send) -> None:
        head, declared = len(scope["path"]) + len(scope["query_string"]), 0
        for name, value in scope["headers"]:
            head += len(name) + len(value)
            if name == b"content-length" and value.isdigit():
                declared = int(value[:20])
        if head > LARGEST_HEAD:
            message = f"The address and headers are larger than the limit of {format_memory(LARGEST_HEAD)}."
            await error(431, message)(scope, receive, send)
        elif declared > LARGEST_BODY:
            await error(413, _TOO_LARGE)(scope, receive, send)
        else:
            await app(scope, _checking(scope, receive) if scope["type"] == "http" else receive, send)

    return serve


def _checking(scope: Scope, receive: Receive) -> Receive:
    """Gives the body as one message, once all of it has come and has passed."""

    async def receive_whole() -> Message:
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (message := await receive())["type"] == "http.request":
                    body += message.get("body", b"")
                    if len(body) > LARGEST_BODY:
                        raise HTTPException(413, _TOO_LARGE)
                    if not message.get("more_body"):
                        return {**message, "body": _checked(scope, bytes(body))}
        except TimeoutError:
            late = f"The body did not come within the limit of {BODY_SECONDS:g} seconds."
            raise HTTPException(408, late, {"Connection": "close"}) from None
        return message

    return receive_whole


def _checked(scope: Scope, body: bytes) -> bytes:
    """An operator's cluster file may have any number of values."""
    if len(body) > MOST_VALUES and _marks(body) > MOST_VALUES:
        caller = (visit := visit_of(scope)) and visit.admitted
        if not (caller and caller.user.operator) and _marks(_outside_strings(body)) > MOST_VALUES:
            raise HTTPException(413, f"The body has more than the limit of {MOST_VALUES:,} values.")
    return body


def _marks(text: bytes) -> int:
    """In JSON, one of these comes before each value but the outermost."""
    return text.count(b",") + text.count(b"[") + text.count(b"{")


def _outside_strings(body: bytes) -> bytes:
    pieces = body.replace(b"\\\\", b"").replace(b'\\"', b"").split(b'"', 4 * MOST_VALUES + 4)
    return b"".join(pieces[::2])
