"""Keeps out of both databases what one of them cannot hold, so that they behave alike."""

import json
import re
from typing import Any

import sqlalchemy as sa

_UNSTORABLE = re.compile("[\0\ud800-\udfff]")  # PostgreSQL takes no NUL, and neither driver a lone surrogate
_encode = json.JSONEncoder(check_circular=False).encode
_NOT_TEXT = frozenset({int, float, bool, type(None)})
_STRING_OR_INFINITY = re.compile(r'("(?:[^"\\]++|\\.)*+")|Infinity')


def to_json(value: Any) -> str:
    """In ASCII, which carries any string. The `json` type of PostgreSQL keeps that as written, keys in order."""
    return strict_json(_encode(value))


def strict_json(text: str) -> str:
    """JSON has no Infinity, but a number that is too large is read back as it."""
    if "Infinity" not in text:
        return text
    return _STRING_OR_INFINITY.sub(lambda match: match[1] or "1e999", text)


def escape_text_for(engine: sa.Engine) -> None:
    """Plain text is stored, and searched for, with such characters as Python would escape them."""

    @sa.event.listens_for(engine, "before_cursor_execute", retval=True)
    def escape(_connection: Any, _cursor: Any, statement: str, parameters: Any, *_: Any) -> tuple[str, Any]:
        return statement, _escaped(parameters)


def _escaped(value: Any) -> Any:
    if isinstance(value, str):
        if value.isascii() and "\0" not in value:
            return value
        return _UNSTORABLE.sub(lambda match: ascii(match[0])[1:-1], value)
    if isinstance(value, dict):
        return {name: _escaped(each) for name, each in value.items()}
    if isinstance(value, list | tuple):
        # Every parameter of every statement comes by here, so numbers are spared a call.
        return type(value)([each if type(each) in _NOT_TEXT else _escaped(each) for each in value])
    return value
