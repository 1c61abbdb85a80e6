"""runs.csv: a row for each node of each attempt."""

import csv
from pathlib import Path

from rota._files.spreadsheet import guard_cell
from rota._simulator.driver import Simulation

_COLUMNS = ("job", "attempt", "node", "gpus", "start", "end", "outcome", "signalled")


def write_runs(simulation: Simulation, path: Path) -> None:
    """Ids are as the scenario has them, but for an apostrophe before any that would run as a formula."""
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(_COLUMNS)
        for attempt in (part for whole in simulation.attempts for part in whole.parts()):
            job, outcome = guard_cell(attempt.work.name), attempt.outcome or "running"
            start, end = _seconds(attempt.start), _seconds(attempt.end if attempt.outcome else simulation.now)
            signalled = "" if attempt.signalled is None else _seconds(attempt.signalled)
            for member in attempt.members:
                writer.writerow((job, attempt.number, member.node, len(member.gpus), start, end, outcome, signalled))


def _seconds(time: float) -> float:
    return int(time) if time % 1 == 0 else round(time, 6)
