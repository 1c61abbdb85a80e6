"""When one GPU creates and destroys its instances, given how long each is busy. Parents run before children."""

from collections.abc import Mapping
from dataclasses import dataclass

from rota._model.geometry import Geometry


@dataclass(frozen=True, slots=True)
class Timing:
    makespan: float
    creates: dict[int, float]  # when each begins, by placement
    destroys: dict[int, float]  # only for the instances that make way for others


def time_instances(geometry: Geometry, busy: Mapping[int, float]) -> Timing:
    """`busy` has the seconds of each placement in use. The driver serves first whichever has most left to do."""
    places = geometry.placements
    # For each placement: the nearest ones in use beneath it, and the time from its create to the end of them all.
    beneath: list[list[int]] = [[] for _ in places]
    left = [0.0] * len(places)
    tops: list[int] = []
    for place_id in reversed(range(len(places))):
        place = places[place_id]
        siblings = tops if place.parent is None else beneath[place.parent]
        if place_id in busy:
            siblings.append(place_id)
            left[place_id] = geometry.create_s[place.size] + busy[place_id]
            if beneath[place_id]:
                left[place_id] += geometry.destroy_s[place.size] + max([left[child] for child in beneath[place_id]])
        else:
            siblings += beneath[place_id]

    creates: dict[int, float] = {}
    destroys: dict[int, float] = {}
    waiting = dict.fromkeys(tops, 0.0)  # when each can have its next operation
    now = makespan = 0.0
    while waiting:
        now = max(now, min(waiting.values()))
        place_id = max([place_id for place_id, ready in waiting.items() if ready <= now], key=left.__getitem__)
        del waiting[place_id]
        size = places[place_id].size
        if place_id in creates:
            destroys[place_id] = now
            now += geometry.destroy_s[size]
            waiting.update(dict.fromkeys(beneath[place_id], now))
        else:
            creates[place_id] = now
            now += geometry.create_s[size]
            left[place_id] -= geometry.create_s[size] + busy[place_id]
            makespan = max(makespan, now + busy[place_id])
            if beneath[place_id]:
                waiting[place_id] = now + busy[place_id]
    return Timing(makespan, creates, destroys)
