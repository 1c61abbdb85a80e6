"""Makes every call that changes the scheduler, and keeps the cues that the journal has yet to get."""

from collections.abc import Sequence

from rota._model.cluster import ClusterSpec
from rota._scheduler.cues import Awaited, Built, Cue, Reshared, Woke
from rota._scheduler.decisions import Decision
from rota._scheduler.events import Event
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import Snapshot


class Cues:
    """They wait for the next step that is worth a commit, so that a server with a full disk can still answer."""

    def __init__(self) -> None:
        self._pending: list[Cue] = []
        self._step_is_due = False

    def build(self, cluster: ClusterSpec, setup_id: int, now: float, snapshot: Snapshot) -> Scheduler:
        self._pending = [Built(now, setup_id, snapshot.node_states, snapshot.closings, snapshot.blocked)]
        self._step_is_due = True
        return Scheduler(cluster, now, snapshot)

    def reshare(self, scheduler: Scheduler, cluster: ClusterSpec, setup_id: int, now: float) -> None:
        self._pending.append(Reshared(now, setup_id))
        self._step_is_due = True
        scheduler.reshare(cluster, now)

    def step(
        self, scheduler: Scheduler, now: float, events: Sequence[Event], awaited: tuple[str, ...]
    ) -> list[Decision]:
        """As in the simulator, it steps only for news or when it asked to: each passed check would need a cue."""
        if awaited != scheduler.awaited:
            self._pending.append(Awaited(awaited))
            scheduler.awaited = awaited
        elif not (events or self._step_is_due or scheduler.wake_at <= now):
            return []
        self._step_is_due = False
        decisions = scheduler.step(now, events)
        if not (events or decisions):
            self._pending.append(Woke(now))
        return decisions

    def take(self) -> list[Cue]:
        """For a commit. If that fails, the scheduler is built anew."""
        cues, self._pending = self._pending, []
        return cues
