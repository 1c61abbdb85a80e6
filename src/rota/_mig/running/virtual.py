"""Drives the conductor with a virtual clock, to see what a way of planning makes of wrong estimates and arrivals."""

from collections.abc import Mapping, Sequence
from heapq import heapify, heappop, heappush
from itertools import count

from rota._mig.batch import Batch
from rota._mig.plans import Step
from rota._mig.running.conductor import Conductor, reconfiguring
from rota._mig.running.messages import Arrived, Blocked, Done, Ended, Event, Start
from rota._mig.running.pace import USUAL_SPREAD
from rota._mig.running.situation import Replanner


def rehearse(
    batch: Batch,
    replanner: Replanner,
    *,
    true_times: Sequence[Mapping[int, float]] | None = None,
    arrivals: Sequence[float] | None = None,
    blocked: Sequence[Blocked] = (),
    spread: float = USUAL_SPREAD,
) -> list[Step]:
    """The steps as they happen. The conductor sees only the batch's times, and each task only once it has arrived."""
    geometry, numbers = batch.geometry, count()
    conductor = Conductor(geometry, batch.gpus, replanner, spread)
    coming: list[tuple[float, int, Event]] = [(0.0, next(numbers), event) for event in blocked]
    for task, times in enumerate(batch.times):
        coming.append((arrivals[task] if arrivals else 0.0, next(numbers), Arrived(task, times)))
    heapify(coming)
    steps = []
    while coming:
        now, events = min(coming[0][0], conductor.wake_at), []
        while coming and coming[0][0] <= now:
            events.append(heappop(coming)[2])
        for order in conductor.step(now, events):
            size, first = geometry.placements[order.place_id].size, geometry.placements[order.place_id].slice
            event: Event = Done(order.gpu)
            if isinstance(order, Start):
                end, event = now + (true_times or batch.times)[order.task][size], Ended(order.gpu, order.place_id)
                steps.append(Step("run", size, first, now, end, order.task, order.gpu))
            else:
                steps.append(reconfiguring(geometry, order, now))
            heappush(coming, (steps[-1].end, next(numbers), event))
    return steps
