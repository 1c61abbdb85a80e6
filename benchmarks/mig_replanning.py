"""Planning again against a fixed plan when times are wrong, and online against batch by batch under arrivals.

All is simulated: the conductor of `rota mig run` is driven by a virtual clock, and the suite's referee replays what it
did with the true times. Exits 1 if the bar is missed or a schedule is broken.
"""

import argparse
import json
import math
import random
import runpy
import sys
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import accumulate
from pathlib import Path
from statistics import mean

from rota._mig.batch import Batch, checked_batch
from rota._mig.planners import PLANNERS
from rota._mig.plans import Plan, Step
from rota._mig.running.replanners import batch_by_batch, find_replanner
from rota._mig.running.situation import Replanner
from rota._mig.running.virtual import rehearse
from rota._mig.workloads import MIXES, generate_batch

COUNTS = (10, 15, 30, 100)
SPREAD, BAR = 0.3, 0.05
STREAM, LOADS = 50, (0.7, 1.0, 1.5)
FIXED_FAR, AGAIN = "far, fixed", "search, again"

Times = Sequence[Mapping[int, float]]


class Bench:
    def __init__(self, suite: Path, noise_seed: int) -> None:
        self._replay = runpy.run_path(str(suite / "referee/mig.py"))["makespan"]
        data = json.loads((suite / "data/mig/batches.json").read_text())
        self._gpu, self._noise_seed = data["gpus"]["A100"], noise_seed
        self.sizes = self._gpu["sizes"]
        self._given = [each for each in data["instances"] if each["workload"] in MIXES and each["gpu"] == "A100"]

    def given(self, count: int, most: int) -> list[Batch]:
        """The suite's synthetic batches of one size: the first `most` of each mix."""
        by_mix = [[each for each in self._given if (each["n"], each["workload"]) == (count, mix)] for mix in MIXES]
        chosen = (each for batches in by_mix for each in batches[:most])
        return [checked_batch([dict(zip(self.sizes, row, strict=True)) for row in each["times"]]) for each in chosen]

    def fresh(self, count: int, seeds: Iterable[int]) -> list[Batch]:
        return [checked_batch(generate_batch(count, mix, seed, self.sizes)) for seed in seeds for mix in MIXES]

    def chance(self, batch: Batch, purpose: object) -> random.Random:
        return random.Random(f"{self._noise_seed} {purpose} {batch.times}")

    def true_times(self, batch: Batch, spread: float) -> Times:
        chance = self.chance(batch, "errors")
        factors = [math.exp(chance.gauss(0, spread)) for _ in batch.times]
        return [{size: s * factor for size, s in row.items()} for row, factor in zip(batch.times, factors, strict=True)]

    def judged(self, steps: list[Step], true_times: Times) -> float:
        """The makespan, by the referee."""
        batch = {"times": [[row[size] for size in self.sizes] for row in true_times]}
        try:
            return float(self._replay(Plan(tuple(steps), 0, 0).to_dict(), batch, self._gpu))
        except ValueError as error:
            sys.exit(f"MISSED: a schedule is broken: {error}")


def ways(names: Iterable[str]) -> dict[str, Replanner]:
    return {
        name: batch_by_batch(PLANNERS[planner]) if how in ("fixed", "batches") else find_replanner(planner)
        for name in names
        for planner, how in [name.split(", ")]
    }


def wrong_times(
    bench: Bench, title: str, batches_by_count: Mapping[int, list[Batch]], spread: float, assumed: float = SPREAD
) -> float:
    """Prints mean makespans over the true times' area bound. Returns the least gain over FAR, of any size."""
    rivals = ways([FIXED_FAR, "search, fixed", AGAIN, "agent, again"])
    print(f"\n{title:28}{'batches':>8}", *(f"{name:>14}" for name in rivals), f"{'search gains':>14}")
    gains = []
    for count, batches in batches_by_count.items():
        ratios = defaultdict(list)
        for batch in batches:
            true_times = bench.true_times(batch, spread)
            bound = Batch(batch.geometry, tuple(true_times)).lower_bound
            for name, way in rivals.items():
                steps = rehearse(batch, way, true_times=true_times, spread=assumed)
                ratios[name].append(bench.judged(steps, true_times) / bound)
        gains.append(1 - mean(ratios[AGAIN]) / mean(ratios[FIXED_FAR]))
        means = (f"{mean(column):14.3f}" for column in ratios.values())
        print(f"{f'n={count}':28}{len(batches):8}", *means, f"{gains[-1]:14.1%}", flush=True)
    return min(gains)


def streams(bench: Bench, batches: list[Batch]) -> None:
    """Tasks arrive at random, at a rate that offers `load` times what the GPU could do at best."""
    rivals = ways(["far, batches", "search, batches", "search, online", "agent, online"])
    print(f"\n{len(batches)} streams of {STREAM} tasks with wrong times; means, in seconds")
    print(f"{'load':6}{'':18}{'makespan':>10}{'wait':>10}{'to its end':>12}{'longest wait':>14}")
    for load in LOADS:
        for name, way in rivals.items():
            rows = []
            for batch in batches:
                true_times, chance = bench.true_times(batch, SPREAD), bench.chance(batch, "arrivals")
                gap = Batch(batch.geometry, tuple(true_times)).lower_bound / STREAM / load
                arrivals = list(accumulate((chance.expovariate(1 / gap) for _ in range(STREAM - 1)), initial=0.0))
                steps = rehearse(batch, way, true_times=true_times, arrivals=arrivals)
                runs = [(step, arrivals[step.task]) for step in steps if step.task is not None]
                waits = [step.start - arrival for step, arrival in runs]
                if min(waits) < 0:
                    sys.exit("MISSED: a task started before it arrived.")
                stays = mean(step.end - arrival for step, arrival in runs)
                rows.append((bench.judged(steps, true_times), mean(waits), stays, max(waits)))
            length, wait, stay, longest = map(mean, zip(*rows, strict=True))
            print(f"{load:<6}{name:18}{length:10.1f}{wait:10.1f}{stay:12.1f}{longest:14.1f}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--seeds", type=int, default=1, help="batches of each mix; four times that at 10 and 15 tasks")
    parser.add_argument("--first-seed", type=int, default=1000, help="of the fresh batches, and of the errors")
    options = parser.parse_args()
    if options.seeds < 1:
        parser.error("--seeds must be 1 or more")
    bench, first = Bench(options.suite, options.first_seed), options.first_seed
    each = {count: options.seeds * (4 if count <= 15 else 1) for count in COUNTS}  # small batches vary most
    given = {count: bench.given(count, each[count]) for count in COUNTS}
    fresh = {count: bench.fresh(count, range(first, first + each[count])) for count in COUNTS}
    least = min(
        wrong_times(bench, "wrong times, given batches", given, SPREAD),
        wrong_times(bench, "wrong times, fresh batches", fresh, SPREAD),
    )
    few = range(first, first + math.ceil(options.seeds / 2))
    exact = {count: bench.fresh(count, few) for count in COUNTS}
    wrong_times(bench, "exact times, taken as wrong", exact, 0)
    wrong_times(bench, "exact times, with --uncertainty 0", exact, 0, assumed=0)
    streams(bench, bench.fresh(STREAM, few))
    print(f"\nNo broken schedule. Least gain of any size: {least:.1%}, bar {BAR:.0%}{'  MISSED' * (least < BAR)}")
    sys.exit(least < BAR)


if __name__ == "__main__":
    main()
