"""What FastAPI cannot see of the API, as it happens ahead of the routes: the token, and the errors."""

from typing import Any

from fastapi import FastAPI

CODE_BY_STATUS = {
    400: "bad_input",
    401: "unauthorized",
    403: "forbidden",
    404: "not_found",
    408: "too_slow",
    413: "too_large",
    429: "too_many",
    431: "too_large",
    500: "internal",
    503: "unavailable",
}
_MEANING_BY_STATUS = {
    400: "The request is wrong or impossible",
    401: "The token is missing, wrong, expired or revoked",
    403: "The user may not do that, or the Origin or Host is foreign",
    404: "Something that it names does not exist",
    408: "The body took too long to come",
    413: "The body is over a limit",
    429: "The user is over a limit, and nothing was changed",
    431: "The address and headers are over their limit",
    500: "A fault in Rota",
    503: "The server is stopping, stands by, or cannot use its database",
}
_RETRY_AFTER = {"description": "Seconds to wait", "required": True, "schema": {"type": "integer", "minimum": 1}}


class DescribedApi(FastAPI):
    def openapi(self) -> dict[str, Any]:
        document = super().openapi()  # which is the same object each time
        if "security" not in document:
            document["components"]["securitySchemes"] = {"token": {"type": "http", "scheme": "bearer"}}
            document["security"] = [{"token": []}]
            _spell_out_errors(document)
        return document


def _spell_out_errors(document: dict[str, Any]) -> None:
    """In place of each route's `default`, which only keeps FastAPI from adding a 422 that is never sent."""
    content = {"application/json": {"schema": {"$ref": "#/components/schemas/ErrorBody"}}}
    errors = {str(status): {"description": text, "content": content} for status, text in _MEANING_BY_STATUS.items()}
    errors["429"]["headers"] = {"Retry-After": _RETRY_AFTER}
    document["components"]["responses"] = errors
    references = {status: {"$ref": f"#/components/responses/{status}"} for status in errors}
    for operations in document["paths"].values():
        for operation in operations.values():
            del operation["responses"]["default"]
            operation["responses"] |= references
