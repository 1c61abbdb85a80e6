"""How fairly and fully the default policy shares a cluster, as judged by an independent referee.

python benchmarks/sharing.py SUITE [--seeds 5] [--only lab] [--set policy.lookback=3d]

SUITE holds scenarios/ (with make.py, which writes other seeds) and referee/schedule.py.
"""

import argparse
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from os import cpu_count
from pathlib import Path
from statistics import median
from typing import Any

from judged import make_scenario, simulate_and_judge

from rota._files.cluster_file import read_cluster

HOUR = 3600
AT_LEAST = {
    "lab": {"occupancy": 0.995, "delivered": 0.995, "delivered_worst": 0.98, "delivered_worst_week": 0.85},
    "tree": {"occupancy": 0.995, "delivered_worst": 0.97},
    "venus": {"occupancy": 0.98, "delivered": 0.99, "delivered_worst": 0.96},
    "nvl72": {"occupancy": 0.99, "delivered": 0.97, "delivered_worst": 0.95},
}
AT_MOST = {
    "lab": {
        "wait_debug p90": 30,
        "wait_debug p99": 300,
        "wait_all p90": 3 * HOUR,
        "wait_resume p99": 24 * HOUR,
        "wait_large p90": 8 * HOUR,
        "wait_large max": 16 * HOUR,
    },
    "tree": {"share_error": 0.01},
    "venus": {"wait_debug p90": 900},
    "nvl72": {"wait_large p90": 9 * HOUR},
}
FOR_ALL = {"waste": 0.015, "broken_rules": 0}
TRACES = {"venus"}  # real, so there is no other seed


def figures(suite: Path, kind: str, seed: int | None, settings: list[str]) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        scenario = suite / "scenarios" / kind if seed is None else make_scenario(suite, kind, seed, Path(folder))
        verdict = simulate_and_judge(suite, scenario, settings)[0]
        shares = read_cluster(scenario / "cluster.yaml").project_shares()
    verdict["share_error"] = max(abs(verdict["share_of_capacity"][name] - shares[name]) for name in shares)
    waits = {f"{name} {rank}": wait for name in verdict if "wait" in name for rank, wait in verdict[name].items()}
    return verdict | waits


def shown(name: str, value: float) -> str:
    if not name.startswith("wait"):
        return f"{value:.4g}"
    return f"{value / HOUR:.2f} h" if value >= HOUR else f"{value:.0f} s"


def report(kind: str, given: dict[str, Any], others: list[dict[str, Any]]) -> bool:
    """Print a row for each bar, and say whether all were met."""
    all_met = True
    for sign, bars in ((1, AT_LEAST[kind]), (-1, AT_MOST[kind] | FOR_ALL)):
        for name, bar in bars.items():
            values = [other[name] for other in others]
            typical = (max if name == "broken_rules" else median)(values) if values else given[name]
            met = all(sign * value >= sign * bar for value in (given[name], typical))
            seeds = (
                f"{shown(name, typical)} ({shown(name, min(values))} to {shown(name, max(values))})" if values else ""
            )
            limit = f"{'>=' if sign > 0 else '<='} {shown(name, bar)}"
            print(f"{kind:6} {name:21} {limit:11} {shown(name, given[name]):9} {seeds:32} {'' if met else 'MISSED'}")
            all_met &= met
    return all_met


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--seeds", type=int, default=5, help="other seeds of each constructed scenario")
    parser.add_argument("--only", action="append", choices=list(AT_LEAST))
    parser.add_argument("--set", action="append", default=[], dest="settings")
    options = parser.parse_args()
    print(f"{'':6} {'simulated figure':21} {'bar':11} {'given':9} median of other seeds (range)")
    results = []
    with ThreadPoolExecutor(cpu_count()) as pool:
        runs = {
            kind: [
                pool.submit(figures, options.suite, kind, seed, options.settings)
                for seed in [None, *([] if kind in TRACES else range(2, 2 + options.seeds))]
            ]
            for kind in options.only or AT_LEAST
        }
        for kind, (given, *others) in runs.items():
            results.append(report(kind, given.result(), [other.result() for other in others]))
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
