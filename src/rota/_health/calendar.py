"""Maintenance windows. A node closes `lead` before its window opens, so that its jobs' grace is over by then."""

from collections.abc import Iterator

from rota._health.records import Window
from rota._model.units import NEVER


class Calendar:
    def __init__(self, lead: float) -> None:
        self._lead = lead
        self._windows: dict[int, Window] = {}
        self._ahead: dict[int, Window] = {}  # those whose nodes have not closed yet
        self._by_node: dict[str, list[Window]] = {}

    def __iter__(self) -> Iterator[Window]:
        return iter(sorted(self._windows.values(), key=_order))

    def get(self, window_id: int) -> Window | None:
        return self._windows.get(window_id)

    def add(self, window: Window) -> None:
        self._windows[window.id] = self._ahead[window.id] = window
        for node in window.nodes:
            self._by_node[node] = sorted([*self.of(node), window], key=_order)

    def remove(self, window: Window) -> None:
        del self._windows[window.id]
        self._ahead.pop(window.id, None)
        for node in window.nodes:
            self._by_node[node] = [other for other in self.of(node) if other is not window]

    def of(self, node: str) -> list[Window]:
        """A node's windows, the earliest first."""
        return self._by_node.get(node, [])

    def closing(self, node: str) -> float:
        windows = self.of(node)
        return windows[0].start - self._lead if windows else NEVER

    def take_closed(self, now: float) -> list[Window]:
        """The windows whose nodes have closed since this was last called."""
        return [self._ahead.pop(each.id) for each in list(self._ahead.values()) if each.start - self._lead <= now]

    def ended(self, now: float) -> list[Window]:
        return [window for window in self._windows.values() if window.until <= now]

    def wake_at(self) -> float:
        closings = (window.start - self._lead for window in self._ahead.values())
        return min((*closings, *(window.until for window in self._windows.values())), default=NEVER)


def _order(window: Window) -> tuple[float, int]:
    return window.start, window.id
