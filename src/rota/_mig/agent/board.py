"""The placements of some GPUs as flat tables, so that the agent's process needs no loops over them."""

from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np
from numpy.typing import NDArray

from rota._errors import InputError
from rota._model.geometry import Geometry

Floats = NDArray[np.float64]
Indexes = NDArray[np.intp]

SLOTS = 5  # the sizes that the network tells apart
NEVER = 1e18  # seconds at a size that cannot run the task; infinity would make NaN
_SHORTEST = 1e-4  # seconds; features divide by times
_RANKS = 7  # slices shown to the network, evenly picked from the first to come free to the last


class Board:
    """Slices and placements are numbered through all the GPUs. Each size has a slot, the whole GPU the last."""

    def __init__(self, geometry: Geometry, barred: Sequence[Collection[int]]) -> None:
        """`barred` has, for each GPU, the placements that may not be used."""
        if len(geometry.sizes) > SLOTS:
            raise InputError(
                f"The agent tells {SLOTS} instance sizes apart, and {geometry.name} has {len(geometry.sizes)}. "
                "Use the planner search."
            )
        self.geometry, self.gpus = geometry, len(barred)
        self.slot_of = {size: slot for slot, size in enumerate(geometry.sizes)} | {geometry.slices: SLOTS - 1}
        # Later slices come first, and so win ties: that keeps the larger blocks, which start at 0, in one piece.
        place_ids = sorted(range(len(geometry.placements)), key=lambda place_id: -geometry.placements[place_id].slice)
        self.seats = [
            (gpu, place_id) for gpu in range(self.gpus) for place_id in place_ids if place_id not in barred[gpu]
        ]
        places = [geometry.placements[place_id] for _, place_id in self.seats]
        self.slice_of: dict[tuple[int, int], int] = {}
        covered = [
            [self.slice_of.setdefault((gpu, number), len(self.slice_of)) for number in place.blocked]
            for (gpu, _), place in zip(self.seats, places, strict=True)
        ]
        self.slices = len(self.slice_of)
        self.covers = _padded(covered)  # [slice within it, placement]
        self.firsts = self.covers[0]
        self.create = np.array([geometry.create_s[place.size] for place in places])
        self.destroy = np.array([geometry.destroy_s[place.size] for place in places])
        self.ranks = np.linspace(0, self.slices - 1, _RANKS).round().astype(np.intp)

        # A placement that blocks more slices than another of its size wastes compute, and is dropped.
        self._widths = {place.size: place.width for place in sorted(places, key=lambda place: -place.width)}
        options: list[list[int]] = [[] for _ in range(SLOTS)]
        for index, place in enumerate(places):
            if place.width == self._widths[place.size]:
                options[self.slot_of[place.size]].append(index)
        self.options = _padded([each or [0] for each in options])  # [option, slot]
        self.widths = np.array([places[index].width for index in self.options[0]], dtype=np.float64)  # [slot]

    def table(self, times: Sequence[Mapping[int, float]]) -> Floats:
        """Seconds by task and slot."""
        table = np.full((len(times), SLOTS), NEVER)
        for size in self._widths:
            table[:, self.slot_of[size]] = [row.get(size, NEVER) for row in times]
        np.maximum(table, _SHORTEST, out=table)
        return table


def empty_board(geometry: Geometry, gpus: int = 1) -> Board:
    return Board(geometry, [()] * gpus)


def with_stand_ins(geometry: Geometry, times: Iterable[Mapping[int, float]]) -> list[Mapping[int, float]]:
    """Let a task that cannot run at size 4 take its slices all the same, at size 3. `fitting_place` undoes this.

    Dropping that wasteful placement would otherwise keep such tasks off half of the GPU.
    """
    places = geometry.placements
    sole = [place for place in places if sum(other.size == place.size for other in places) == 1]
    smaller = {
        place.size: other.size
        for place in sole
        for other in places
        if other.blocked == place.blocked and other != place
    }
    return [
        {**{size: row[less] for size, less in smaller.items() if less < size and less in row}, **row} for row in times
    ]


def fitting_place(geometry: Geometry, place_id: int, times: Mapping[int, float]) -> int:
    while geometry.placements[place_id].size not in times:
        (place_id,) = geometry.children[place_id]
    return place_id


def _padded(columns: list[list[int]]) -> Indexes:
    """Short columns repeat their first entry, which changes no maximum or minimum."""
    height = max(map(len, columns))
    return np.array([column + column[:1] * (height - len(column)) for column in columns], dtype=np.intp).T.copy()
