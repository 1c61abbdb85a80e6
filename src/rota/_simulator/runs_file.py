"""runs.csv: a row for each node of each attempt."""

import csv
from pathlib import Path

from rota._simulator.driver import Simulation

_COLUMNS = ("job", "attempt", "node", "gpus", "start", "end", "outcome", "signalled")


def write_runs(simulation: Simulation, path: Path) -> None:
    """Names are written exactly as the scenario has them, so that the two can be joined."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for attempt in simulation.attempts:
            times = _seconds(attempt.start), _seconds(attempt.end if attempt.outcome else simulation.now)
            signalled = "" if attempt.signalled is None else _seconds(attempt.signalled)
            for member in attempt.members:
                place = attempt.work.name, attempt.number, member.node, len(member.gpus)
                writer.writerow((*place, *times, attempt.outcome or "running", signalled))


def _seconds(time: float) -> float:
    return int(time) if time % 1 == 0 else time
