"""Turns readings of GPUs into traces, sums and findings of idleness. It has no threads or clock of its own."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from rota._model.cluster import ClusterSpec
from rota._model.monitoring import MonitoringSettings
from rota._model.readings import Held, Reading
from rota._model.reasons import Forfeited, IdleGpus
from rota._model.units import HOUR, charge_for, gpu_hours
from rota._store.live_attempts import LiveAttempt, live_attempts
from rota._store.lost_work import gpus_of
from rota._store.store import Store
from rota._store.utilisation import Busyness, HourKey, Key, Trace, pieces, read_traces

_MOST_SAVED = 1000  # traces of running attempts in a round; in a large cluster they take turns
_LONGEST_COVER = 2  # periods that one sample may speak for; the rest of a gap is unknown


@dataclass(slots=True)
class Round:
    """What one set of readings comes to."""

    traces: list[tuple[Key, Trace]] = field(default_factory=list)  # to save
    hours: dict[HourKey, Busyness] = field(default_factory=lambda: defaultdict(Busyness))  # to add
    idle: dict[Key, IdleGpus] = field(default_factory=dict)
    owners: dict[Key, str] = field(default_factory=dict)  # of those
    forfeits: dict[Key, Forfeited] = field(default_factory=dict)
    # By project, in GPUs and not GPU-seconds.
    present: dict[str, Busyness] = field(default_factory=lambda: defaultdict(Busyness))
    idle_gpus: dict[str, float] = field(default_factory=lambda: defaultdict(float))


class Sampling:
    """Call it from one thread at a time: `questions`, and then `take` with the answers. It only reads the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._live: dict[Key, LiveAttempt] = {}
        self._traces: dict[Key, Trace] = {}
        self._unsaved: dict[Key, Trace] = {}  # the longest waiting first
        self._asked: dict[str, list[Held]] = {}

    def questions(self) -> Mapping[str, Sequence[Held]]:
        """By node."""
        with self._store.transaction() as connection:
            live = live_attempts(connection, self._live)
            earlier = read_traces(connection, [job for job, attempt in live if (job, attempt) not in self._live])
        self._live = live
        self._traces = {key: trace for key, trace in (earlier | self._traces).items() if key in live}
        self._asked = defaultdict(list)
        for (job, number), each in live.items():
            for rank, member in enumerate(each.members):
                if member.gpus and not member.lost:
                    self._asked[member.node].append(Held(job, number, rank, member.gpus, member.spot is not None))
        return self._asked

    def take(self, answers: Mapping[str, Sequence[Reading]], cluster: ClusterSpec, now: float) -> Round:
        readings: dict[Key, dict[int, Reading]] = defaultdict(dict)
        for node, own in answers.items():
            for held, reading in zip(self._asked[node], own, strict=False):
                if any(percent is not None for percent in reading):
                    readings[held.job, held.attempt][held.rank] = reading
        outcome, nodes = Round(), [node for node in cluster.nodes if node.mig]
        for key, by_rank in readings.items():
            live = self._live[key]
            parts = [gpus_of(member, nodes) / max(1, len(member.gpus)) for member in live.members]
            self._take_one(key, _Sample(live, list(_gpus(live, by_rank, parts)), parts), cluster, now, outcome)
        ended = [key for key in self._unsaved if key not in self._live]
        turns = [key for key in self._unsaved if key in self._live][:_MOST_SAVED]
        outcome.traces = [(key, self._unsaved.pop(key)) for key in (*ended, *turns)]
        return outcome

    def save_again(self, traces: Sequence[tuple[Key, Trace]]) -> None:
        self._unsaved.update(traces)

    def _take_one(self, key: Key, sample: "_Sample", cluster: ClusterSpec, now: float, outcome: Round) -> None:
        live, settings = sample.live, cluster.monitoring
        trace = self._traces.get(key) or Trace(live.started_at, settings.sample_every, live.emulated)
        self._traces[key] = self._unsaved[key] = trace
        since = max(trace.start, trace.until)
        if now - since > _LONGEST_COVER * settings.sample_every:
            since = now - settings.sample_every
        gpus, busy = sum(gpu.part for gpu in sample.gpus), sum(gpu.part * gpu.busy for gpu in sample.gpus)
        trace.add(since, now, gpus, busy)
        trace.until = max(trace.until, now)
        for hour, seconds in pieces(since, now, HOUR):
            outcome.hours[HourKey(hour, live.project, live.user, live.emulated)].add(gpus * seconds, busy * seconds)
        outcome.present[live.project].add(gpus, busy, live.emulated)
        if not live.could_work:
            return
        sample.extend_spells(trace, now - max(since, live.whole_since + settings.startup), settings)
        if idle := sample.idle_for(settings.idle_after, trace, settings):
            outcome.idle[key], outcome.owners[key] = idle, live.user
            outcome.idle_gpus[live.project] += sum(gpu.part for gpu in sample.idle(settings.idle_after, trace))
        if settings.unprotect_after and live.protected_until > now:
            idle = sample.idle_for(settings.unprotect_after, trace, settings)
            if idle and idle.gpus >= settings.unprotect_share * idle.held:
                outcome.forfeits[key] = Forfeited(idle)


@dataclass(frozen=True, slots=True)
class _Gpu:
    name: str  # within its attempt
    part: float  # below 1 for a MIG instance
    busy: float


def _gpus(live: LiveAttempt, by_rank: Mapping[int, Reading], parts: Sequence[float]) -> Iterator[_Gpu]:
    for rank, reading in by_rank.items():
        member = live.members[rank]
        for index, percent in zip(member.gpus, reading, strict=False):
            if percent is not None:
                yield _Gpu(f"{member.node}:{index}", parts[rank], percent / 100)


@dataclass(frozen=True, slots=True)
class _Sample:
    live: LiveAttempt
    gpus: Sequence[_Gpu]  # those with a figure; the others' spells neither grow nor count
    parts: Sequence[float]  # by rank

    def extend_spells(self, trace: Trace, seconds: float, settings: MonitoringSettings) -> None:
        for gpu in self.gpus:
            if gpu.busy >= settings.idle_below:
                trace.spells.pop(gpu.name, None)
            elif seconds > 0:
                before = trace.spells.get(gpu.name, 0.0)
                trace.spells[gpu.name] = spell = round(before + seconds, 3)
                if spell >= settings.idle_after:
                    trace.idle += gpu.part * (seconds if before >= settings.idle_after else spell)

    def idle(self, least: float, trace: Trace) -> list[_Gpu]:
        return [gpu for gpu in self.gpus if trace.spells.get(gpu.name, 0.0) >= least]

    def idle_for(self, least: float, trace: Trace, settings: MonitoringSettings) -> IdleGpus | None:
        if not (idle := self.idle(least, trace)):
            return None
        members = self.live.members
        wasted = sum(gpu.part * trace.spells[gpu.name] for gpu in idle)
        whole = sum(part * len(member.gpus) for part, member in zip(self.parts, members, strict=True))
        return IdleGpus(
            gpus=len(idle),
            held=sum(len(member.gpus) for member in members),
            below=settings.idle_below,
            seconds=min(trace.spells[gpu.name] for gpu in idle),
            idle_gpu_hours=wasted / HOUR,
            charged_gpu_hours=gpu_hours(charge_for(self.live.units, 0, wasted / whole)),
            emulated=self.live.emulated,
        )
