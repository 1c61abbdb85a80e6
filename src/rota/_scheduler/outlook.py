"""Finding room for one job later. The contract says when each run can be stopped, so nothing is guessed."""

from collections.abc import Iterable, Iterator

from rota._model.units import MINUTE
from rota._scheduler.fleet import Fleet
from rota._scheduler.placement import may_fit
from rota._scheduler.search import Licence, cheapest_seats, seat_within, victim_cost
from rota._scheduler.state import Form, Job, Need, Node, Seats
from rota._scheduler.tallies import NodeSet, Tally

Opening = tuple[float, int, Job, Tally]  # when a job's protection ends, its id, the job, and what it holds
Moment = tuple[float, Tally]  # a time, and the GPUs within reach by then
Found = tuple[float, Seats]

# These only rank nodes that are all sure to open in time.
_ENDS_EARLY_BY = 20 * MINUTE  # a first attempt often ends about this long before its protection does
_CHANCE_OF_ENDING = 0.7  # a resumed job has outlasted one protection, and is taken to outlast the next
_COST_OF_WAITING = 0.03  # of a GPU that the job waits for, against one that stands idle
_DELAYS = (0, 1 / 18, 1 / 9, 2 / 9, 1 / 3, 1 / 2, 2 / 3, 1)  # the parts of the allowed delay that are tried


class Outlook:
    def __init__(self, fleet: Fleet, form: Form, licence: Licence, nodes: NodeSet, now: float) -> None:
        self._fleet = fleet
        self._form = form
        self._licence = licence
        self._nodes = nodes
        self._now = now

    def _moments(self, openings: Iterable[Opening]) -> Iterator[Moment]:
        """Each time that the reach grows, from when it may first be enough."""
        form, nodes, ground = self._form, self._nodes, self._licence.ground
        due, tally, enough = self._now, self._licence.tiers[-1], False
        for opens, _, holder, held in openings:
            if ground(holder):
                if opens > due:
                    if enough := enough or may_fit(form, tally, nodes):
                        yield due, tally
                    due = opens
                tally += held
        if may_fit(form, tally, nodes):
            yield due, tally

    def _cheapest_at(self, moment: Moment) -> Seats | None:
        tiers, ground = [*self._licence.tiers, moment[1]], self._licence.ground
        return cheapest_seats(self._fleet, self._form, tiers, self._nodes, ground, moment[0], later=True)

    def soonest(self, openings: Iterable[Opening]) -> Found | None:
        """When and where enough of the runs that the job may stop will be unprotected."""
        # Room only grows with time, so stride ahead until it suffices, then halve back.
        skipped: list[Moment] = []
        stride, seats = 1, None
        for moment in self._moments(openings):
            skipped.append(moment)
            if len(skipped) == stride:
                if seats := self._cheapest_at(moment):
                    break
                skipped, stride = [], 2 * stride
        if not skipped or not (seats := seats or self._cheapest_at(skipped[-1])):
            return None
        low, high = 0, len(skipped) - 1
        while low < high:
            middle = (low + high) // 2
            if sooner := self._cheapest_at(skipped[middle]):
                high, seats = middle, sooner
            else:
                low = middle + 1
        return skipped[high][0], seats

    def thriftiest(self, openings: Iterable[Opening], soonest: Found, latest: float) -> Found:
        """The choice, up to `latest`, that is likely to leave the fewest GPUs idle while the job waits."""
        first = soonest[0]

        def waiting(due: float) -> float:
            return _COST_OF_WAITING * self._form.gpus * (due - first)

        def loss(due: float, seats: Seats) -> float:
            return sum([self._idle_time(node, due) for node, _, _ in seats]) + waiting(due)

        best, least = soonest, loss(*soonest)
        limits = [first + part * (latest - first) for part in _DELAYS]
        for due, tally in _last_within(self._moments(openings), limits):
            if waiting(due) >= least:
                break
            if (seats := self._busiest_at(due, tally)) and (lost := loss(due, seats)) < least:
                best, least = (due, seats), lost
        return best

    def _busiest_at(self, due: float, tally: Tally) -> Seats | None:
        clearing = victim_cost(self._form, self._licence.ground, due, later=True)

        def cost(node: Node, need: Need) -> float | None:
            return None if clearing(node, need) is None else self._idle_time(node, due)

        return seat_within(self._fleet, self._form, [tally], self._nodes, cost, breadth=4)

    def _idle_time(self, node: Node, due: float) -> float:
        """The GPU-seconds that a node is likely to go unused for, if it is reserved until `due`."""
        now = self._now
        idle = node.available * (due - now)
        for run, need in node.runs.items():
            if run.job.attempts == 1 and not run.stop_reason:
                ends = max(now, run.protected_until - _ENDS_EARLY_BY)
                idle += _CHANCE_OF_ENDING * need.gpus * max(0.0, due - ends)
        return idle


def _last_within(moments: Iterable[Moment], limits: list[float]) -> Iterator[Moment]:
    """For each of the rising `limits`, the last moment up to it, without repeats."""
    last: Moment | None = None
    remaining = iter(limits)
    limit = next(remaining)
    for moment in moments:
        while moment[0] > limit:
            if last:
                yield last
                last = None
            if (following := next(remaining, None)) is None:
                return
            limit = following
        last = moment
    if last:
        yield last
