"""The time for one step of the scheduler on a very large, full cluster with a very long queue.

python benchmarks/decisions.py [--nodes 10000] [--queued 100000] [--steps 20000]
"""

import argparse
import gc
import random
import time
from collections.abc import Sequence

from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.jobs import JobSpec, Role, Rules, Shape
from rota._model.scenario import SimulationSettings
from rota._model.units import HOUR, MINUTE
from rota._scheduler.decisions import Decision
from rota._scheduler.events import Event
from rota._scheduler.scheduler import Scheduler
from rota._simulator.driver import Simulation, Work

WARM_UP = 2.5 * HOUR  # until protections are ending, and large jobs have waited long
GPU_WEIGHTS = {1: 30, 2: 12, 4: 12, 8: 28, 16: 8, 32: 5, 64: 3, 128: 1.5, 512: 0.5}


class TimedScheduler(Scheduler):
    def __init__(self, cluster: ClusterSpec) -> None:
        super().__init__(cluster, 0.0)
        self.timings: list[tuple[float, int]] = []  # CPU seconds, and decisions

    def step(self, now: float, events: Sequence[Event] = ()) -> list[Decision]:
        began = time.thread_time()
        decisions = super().step(now, events)
        if now >= WARM_UP:
            self.timings.append((time.thread_time() - began, len(decisions)))
        return decisions


def make_cluster(nodes: int) -> ClusterSpec:
    specs = [NodeSpec(f"n{index}", 8, "H100", labels={"rack": f"r{index // 16}"}) for index in range(nodes)]
    projects = tuple(BudgetSpec(f"p{index}", index + 1) for index in range(10))
    return ClusterSpec("large", tuple(specs), tuple(BudgetSpec(f"b{i}", i + 3, projects) for i in range(5)), ("rack",))


def make_work(scheduler: Scheduler, count: int) -> list[Work]:
    """A tenth of the jobs are free, a tenth express, and half of the gangs packed by rack."""
    draw, projects, work = random.Random(1), list(scheduler.cluster.project_shares()), []
    for number in range(1, count + 1):
        gpus = draw.choices(list(GPU_WEIGHTS), list(GPU_WEIGHTS.values()))[0]
        rules = Rules(group=8 if gpus > 128 else 0, pack="rack") if gpus > 8 and draw.random() < 0.5 else Rules()
        min_runtime = draw.choices([0, 15 * MINUTE, HOUR, 2 * HOUR, 4 * HOUR, 8 * HOUR], [1, 1, 2, 2, 2, 2])[0]
        project = draw.choice(projects)
        shape = scheduler.admission.settle(Shape((Role(gpus, rules=rules),)))
        spec = JobSpec(number, project, f"{project}-{draw.randrange(20)}", shape, min_runtime, grace=30.0)
        duration = draw.lognormvariate(0, 1) * (5 * MINUTE if min_runtime == 15 * MINUTE else 4 * HOUR)
        work.append(Work(str(number), spec, WARM_UP * (number / count) ** 4, duration))
    return work


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--nodes", type=int, default=10_000)
    parser.add_argument("--queued", type=int, default=100_000)
    parser.add_argument("--steps", type=int, default=5_000)
    options = parser.parse_args()
    scheduler = TimedScheduler(make_cluster(options.nodes))
    work = make_work(scheduler, options.queued + 3 * options.nodes)  # as many again as will run or end
    for item in work:
        item.submit = item.submit // MINUTE * MINUTE  # in batches, to keep the warm-up short
    gc.freeze()
    Simulation(scheduler, SimulationSettings(), work).run(watch=lambda _: len(scheduler.timings) >= options.steps)
    times = sorted(seconds * 1000 for seconds, _ in scheduler.timings)
    ranks = ", ".join(f"p{rank} {times[len(times) * rank // 100]:.1f} ms" for rank in (50, 90, 99))
    print(f"{options.nodes:,} nodes, {len(scheduler.queue_order()):,} jobs still queued, {len(times):,} steps")
    print(f"CPU time for a step: {ranks}, most {times[-1]:.0f} ms (aim: p99 50 ms)")
    print(f"Decisions in a step: mean {sum(count for _, count in scheduler.timings) / len(times):.1f}")


if __name__ == "__main__":
    main()
