"""A standby's links to the nodes. Joining Ray can take longer than a takeover may, so it is done beforehand."""

import threading
from concurrent.futures import Future
from typing import Any

from rota._cluster.links import Links, Listener


class WarmLinks:
    """`Links` that are already connected when the executor starts them. No node is called until then."""

    def __init__(self) -> None:
        self._links: Links | None = None
        self._turn = threading.RLock()
        self._linked: set[str] = set()
        self._listener: Listener | None = None

    @property
    def if_connected(self) -> Links | None:
        return self if self._links else None

    def connect(self, links: Links) -> None:
        links.start(self)
        self._links = links

    def start(self, listener: Listener) -> None:
        with self._turn:
            self._listener = listener
            for node in sorted(self._linked):
                listener.on_linked(node)

    def call(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]:
        assert self._links
        return self._links.call(node, method, *arguments, timeout=timeout)

    def close(self) -> None:
        if self._links:
            self._links.close()

    def on_linked(self, node: str) -> None:
        with self._turn:
            self._linked.add(node)
            if self._listener:
                self._listener.on_linked(node)

    def on_unlinked(self, node: str) -> None:
        with self._turn:
            self._linked.discard(node)
            if self._listener:
                self._listener.on_unlinked(node)
