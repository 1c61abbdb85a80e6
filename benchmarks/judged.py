"""Running `rota simulate` and a referee as separate processes, and taking their CPU time and memory."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Cost:
    cpu: float  # seconds
    megabytes: float


def measured(*command: str | Path) -> tuple[str, Cost]:
    with subprocess.Popen(
        [sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as child:
        assert child.stdout
        output = child.stdout.read()
        _, status, usage = os.wait4(child.pid, 0)
        child.returncode = os.waitstatus_to_exitcode(status)
    if child.returncode and not output.startswith("{"):  # a referee that finds a broken rule still gives its figures
        sys.exit(output)
    return output, Cost(usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)


def simulate(scenario: Path, out: Path, settings: list[str]) -> Cost:
    overrides = [word for setting in settings for word in ("--set", setting)]
    return measured("-m", "rota", "simulate", scenario, "--out", out, "--no-report", *overrides)[1]


def simulate_and_judge(suite: Path, scenario: Path, settings: list[str]) -> tuple[dict[str, Any], Cost, Cost]:
    """The referee's verdict, and what the simulation and the referee each cost."""
    with tempfile.TemporaryDirectory() as out:
        ours = simulate(scenario, Path(out), settings)
        verdict, theirs = measured(suite / "referee/schedule.py", scenario, Path(out, "runs.csv"))
    return json.loads(verdict), ours, theirs


def make_scenario(suite: Path, kind: str, seed: int, folder: Path, scale: int = 1) -> Path:
    measured(suite / "scenarios/make.py", kind, str(seed), folder, str(scale))
    return folder
