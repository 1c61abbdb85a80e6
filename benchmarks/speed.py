"""How fast the simulator is, beside the referee that judges its result, and how it scales.

python benchmarks/speed.py SUITE [--rounds 3]
"""

import argparse
import sys
import tempfile
from pathlib import Path
from statistics import median

from judged import make_scenario, simulate, simulate_and_judge


def check(name: str, value: float, bar: float, detail: str) -> bool:
    print(f"{name:34} {value:6.1f}  (bar {bar:g})  {detail}  {'' if value <= bar else 'MISSED'}", flush=True)
    return value <= bar


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--rounds", type=int, default=3, help="of lab and its referee, in turn")
    options = parser.parse_args()
    rounds = [simulate_and_judge(options.suite, options.suite / "scenarios/lab", [])[1:] for _ in range(options.rounds)]
    ours, theirs = (median(pair[side].cpu for pair in rounds) for side in (0, 1))
    met = [
        check("lab, CPU time over the referee's", ours / theirs, 5, f"{ours:.1f} s and {theirs:.1f} s"),
        check("lab, MB", max(pair[0].megabytes for pair in rounds), 500, ""),
    ]
    with tempfile.TemporaryDirectory() as folder:
        large = simulate(make_scenario(options.suite, "lab", 1, Path(folder, "lab"), scale=10), Path(folder, "out"), [])
    met.append(
        check(
            "ten times lab, CPU time over lab's", large.cpu / ours, 15, f"{large.cpu:.0f} s, {large.megabytes:.0f} MB"
        )
    )
    sys.exit(0 if all(met) else 1)


if __name__ == "__main__":
    main()
