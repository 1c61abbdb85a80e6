"""Kills a real server with SIGKILL again and again, under load, and checks the promises against what the jobs wrote.

python benchmarks/kills.py [--kills 200] [--seed 1]

The nodes are emulated, and the processes are real. The seed fixes the jobs and the moments that are aimed at, and not
how the processes interleave. If a promise is broken, the folder with the evidence is kept. Each server is forked from
a parent that has done its imports, so no kill is spent on those.
"""

import argparse
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.support.kills import MOMENTS, Ordeal, draw_moments
from tests.support.live import Live


def main() -> bool:
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    asked = parser.parse_args()
    folder = Path(tempfile.mkdtemp(prefix="rota-kills-"))
    with Live(folder) as live:
        ordeal = Ordeal(live, asked.seed)
        verdict = ordeal.run(draw_moments(asked.kills, asked.seed))
    print(f"kills: {ordeal.kills.total()};", ", ".join(f"{ordeal.kills[each]} {each}" for each in MOMENTS))
    print(f"jobs: {verdict.jobs}; {verdict.gangs} gangs, {verdict.repeats} repeated requests")
    outcomes = ", ".join(f"{count} {outcome}" for outcome, count in verdict.outcomes.most_common())
    print(f"attempts: {verdict.outcomes.total()}; {outcomes}")
    print(f"broken promises: {len(verdict.broken)} (bar: 0)", *verdict.broken, sep="\n")
    if verdict.broken:
        print(f"The evidence is in {folder}.")
    else:
        shutil.rmtree(folder)
    return not verdict.broken


if __name__ == "__main__":
    sys.exit(0 if main() else 1)
