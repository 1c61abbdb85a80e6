"""How far the starts that `rota why` gives are from the true ones: estimates.py SCENARIO_DIR...

Each scenario is simulated. At moments spread over its measured period, queued jobs are drawn at random and a forecast
is made from the scheduler's snapshot, knowing only what a server would. Exits 1 if any promised start was missed.
"""

import argparse
import random
import statistics
import sys
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rota._files.scenario import read_scenario
from rota._forecast.durations import MOST_ENDED, Durations, Sample
from rota._forecast.forecast import HORIZON
from rota._forecast.forward import World
from rota._forecast.front import front_of
from rota._model.units import HOUR, MINUTE, NEVER, format_duration
from rota._scheduler.decisions import Decision, Promised, PromiseVoided, Start
from rota._scheduler.events import Event
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import JobRecord
from rota._simulator.driver import Simulation, Work
from rota._simulator.preparation import prepare

SLACK = 5 * MINUTE  # added to both waits before they are compared by ratio


@dataclass(frozen=True)
class Answer:
    job: JobRecord
    at: float
    waits: dict[str, float]  # by method; NEVER for "not within the horizon"


class PromiseAudit:
    """Sees every decision. A promise stands until the job starts, or the promise is voided."""

    def __init__(self, scheduler: Scheduler) -> None:
        self.kept = self.voided = 0
        self.late: list[float] = []
        self._start_by: dict[int, float] = {}
        self._step = scheduler.step
        scheduler.step = self._watch_step  # type: ignore[method-assign]

    def _watch_step(self, now: float, events: Sequence[Event] = ()) -> list[Decision]:
        decisions = self._step(now, events)
        for decision in decisions:
            match decision:
                case Promised(promise) if not promise.gaps:  # a gang still short of nodes has no promised start
                    self._start_by[promise.job] = min(promise.start_by, self._start_by.get(promise.job, NEVER))
                case PromiseVoided(job):
                    self.voided += self._start_by.pop(job, None) is not None
                case Start(job) if job in self._start_by:
                    if (delay := now - self._start_by.pop(job)) > 0.001:
                        self.late.append(delay)
                    else:
                        self.kept += 1
        return decisions

    def close(self, now: float) -> None:
        self.late += [now - start_by for start_by in self._start_by.values() if start_by < now]


def ask(simulation: Simulation, work: Sequence[Work], chance: random.Random, most: int) -> Iterator[Answer]:
    now, cluster, snapshot = simulation.now, simulation.scheduler.cluster, simulation.scheduler.snapshot()
    unfinished = {job.spec.id for job in snapshot.jobs}
    queued = [job for job in snapshot.jobs if not job.run and unfinished.isdisjoint(job.spec.after_any)]
    drawn = chance.sample(queued, min(most, len(queued)))
    ended = sorted((item for item in work if item.ended is not None), key=lambda item: item.submit)[-MOST_ENDED:]
    history = [Sample(item.spec.project, item.spec.min_runtime, item.spec.resumable, item.done) for item in ended]
    world = World.expected(cluster, now, front_of(snapshot, asked_about=0), Durations(history))
    truth = {job: simulation.work_by_id[job].duration for job in world.duration_by_job}
    worlds = {"forecast": world, "knowing durations": replace(world, duration_by_job=truth)}
    ids = [job.spec.id for job in drawn]
    starts = {name: each.run(ids, now + HORIZON, lambda: False).starts for name, each in worlds.items()}
    for job in drawn:
        waits = {name: found.get(job.spec.id, NEVER) - now for name, found in starts.items()}
        yield Answer(job, now, waits | {"as long again": now - job.queued_at})


def kind_of(answer: Answer) -> str:
    if answer.job.promise:
        return "promised"
    if answer.waits["forecast"] == NEVER:
        return f"not within {format_duration(HORIZON)}"
    return "estimated, funded" if answer.job.spec.funded else "estimated, free"


def print_errors(pairs: Sequence[tuple[Answer, float]]) -> None:
    """Both waits are cut off at the horizon, as a forecast says no more than that."""
    by_kind = defaultdict(list)
    for answer, true_wait in pairs:
        for kind in ("all", kind_of(answer)):
            by_kind[kind].append((answer, min(true_wait, HORIZON)))
    print(f"  {'answer':20}{'jobs':>6}{'true wait':>11}  {'method':19}{'error p50':>10}{'p90':>8}{'within 2x':>11}")
    for kind, group in sorted(by_kind.items()):
        lead = f"{kind:20}{len(group):6}{statistics.median(true for _, true in group) / HOUR:10.1f}h"
        for method in group[0][0].waits:
            waits = [(min(answer.waits[method], HORIZON), true) for answer, true in group]
            errors = sorted(abs(said - true) / HOUR for said, true in waits)
            near = statistics.mean(0.5 <= (said + SLACK) / (true + SLACK) <= 2 for said, true in waits)
            p50, p90 = errors[len(errors) // 2], errors[int(len(errors) * 0.9)]
            print(f"  {lead:37}  {method:19}{p50:9.2f}h{p90:7.2f}h{near:11.0%}")
            lead = ""


def measure(folder: str, moments: int, jobs: int, seed: int) -> bool:
    """Whether every promise was kept."""
    scenario, chance = read_scenario(folder), random.Random(seed)
    simulation, work = prepare(scenario)
    audit = PromiseAudit(simulation.scheduler)
    first, until = scenario.settings.measure_from, scenario.settings.until or NEVER
    last = min(until - HORIZON, max((item.submit for item in work), default=0.0))  # so that the truth is known
    due = [first + (last - first) * (index + chance.random()) / moments for index in reversed(range(moments))]
    answers: list[Answer] = []

    def watch(now: float) -> None:
        if due and due[-1] <= now:
            due.pop()
            answers.extend(ask(simulation, work, chance, jobs))

    simulation.run(until, watch if last > first else None)
    audit.close(simulation.now)
    starts = {(attempt.work.spec.id, attempt.number): attempt.start for attempt in simulation.attempts}
    print(f"{folder}: {audit.kept:,} promises kept, {len(audit.late):,} missed, {audit.voided:,} voided by a node")
    if answers:
        print_errors(
            [(each, starts.get((each.job.spec.id, each.job.attempts + 1), NEVER) - each.at) for each in answers]
        )
    else:
        print(f"  No job was waiting, or less than {format_duration(HORIZON)} is measured.")
    return not audit.late


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("scenarios", nargs="+", metavar="SCENARIO_DIR")
    parser.add_argument("--moments", type=int, default=30, help="snapshots in each scenario")
    parser.add_argument("--jobs", type=int, default=40, help="jobs drawn from each snapshot")
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    kept = [measure(folder, options.moments, options.jobs, options.seed) for folder in options.scenarios]
    sys.exit(0 if all(kept) else 1)


if __name__ == "__main__":
    main()
