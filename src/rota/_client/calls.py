"""What every group of the client's calls is built on: a connection, and answers read into records."""

import os
from collections.abc import Callable, Iterator
from typing import Any, Protocol, Self, TypeVar

import httpx

from rota._api import LARGEST_PAGE
from rota._client.connection import Connection
from rota._errors import RotaError, UnreachableError
from rota._home import Home
from rota._plain import from_plain, to_plain

T = TypeVar("T")
Page = TypeVar("Page", bound="_Paged")


class _Paged(Protocol):
    @property
    def next(self) -> int | None: ...


class Calls:
    def __init__(
        self,
        url: str | None = None,
        token: str | None = None,
        *,
        home: str | os.PathLike[str] | None = None,
        on_outage: Callable[[UnreachableError], None] | None = None,
    ) -> None:
        self._connection = Connection(url, token, Home.locate(home))
        self._on_outage = on_outage

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_error: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    def _get(self, cls: type[T], path: str, /, **query: Any) -> T:
        return read_answer(cls, self._connection.request("GET", path, query=query))

    def _post(self, cls: type[T], path: str, body: object = None) -> T:
        return read_answer(cls, self._connection.request("POST", path, body=to_plain(body)))

    def _pages(
        self, cls: type[Page], path: str, /, limit: int = LARGEST_PAGE, cursor: int | None = 0, **query: Any
    ) -> Iterator[Page]:
        while cursor is not None:
            page = self._get(cls, path, cursor=cursor, limit=limit, **query)
            yield page
            cursor = page.next


def read_answer(cls: type[T], response: httpx.Response) -> T:
    try:
        return from_plain(cls, response.json())
    except (ValueError, TypeError, AttributeError) as error:
        raise RotaError(f"The answer from {response.url} is not one that this Rota can read.") from error
