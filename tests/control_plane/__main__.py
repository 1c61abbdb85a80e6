"""Runs the control plane's simulation on many seeds, or tells the story of one."""

import argparse
import gc
import sys
import time
from collections import Counter
from collections.abc import Iterable

from tests.control_plane.world import Result, worlds


def main() -> int:
    parser = argparse.ArgumentParser("python -m tests.control_plane", description=__doc__)
    parser.add_argument("--seeds", type=int, default=1000, metavar="N", help="how many to run")
    parser.add_argument("--first", type=int, default=0, metavar="SEED", help="the first of them")
    parser.add_argument("--each-commit", action="store_true", help="run each with a crash on each side of each commit")
    parser.add_argument("--seed", type=int, help="tell the story of this one")
    parser.add_argument("--crash", nargs=2, metavar=("before|after", "COMMIT"), help="with --seed, add this crash")
    options = parser.parse_args()
    with worlds() as runner:
        gc.freeze()  # or each collection would go through every module
        gc.set_threshold(50_000)
        if options.seed is not None:
            result = runner.run(options.seed, options.crash and (options.crash[0], int(options.crash[1])))
            print(result.report() if result.error else f"{result.story.text()}\n\n{result.story.digest()}")
            return int(bool(result.error))
        seeds = range(options.first, options.first + options.seeds)
        if options.each_commit:
            return _sum_up(result for seed in seeds for result in runner.crashing_at_each_commit(seed))
        return _sum_up(map(runner.run, seeds))


def _sum_up(results: Iterable[Result]) -> int:
    faults, states, failed, runs, commits = Counter(), Counter(), 0, 0, 0
    for result in results:
        runs += 1
        faults, states, commits = faults + result.story.faults, states + result.story.states, commits + result.commits
        if result.error:
            failed += 1
            print(f"--seed {result.seed}{result.flags}: {result.error!r:.200}", flush=True)
        if runs % 500 == 0:
            print(f"{runs:,} run, {failed:,} failed", file=sys.stderr, flush=True)
    for title, counts in (("Faults that fired", faults), ("States reached", states)):
        print(f"\n{title}", *(f"{count:10,}  {name}" for name, count in sorted(counts.items())), sep="\n")
    print(f"\n{runs:,} runs, {commits:,} commits, {failed:,} failed. {time.process_time() / runs:.3f} s of CPU a run.")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main())
