"""The reports of progress that a job's ensembles leave in its workplace, and that are kept when it ends.

Each is the target of a link, so it is replaced whole and is read without opening anything of the job's.
"""

import json
import os
from contextlib import suppress
from pathlib import Path

from rota._supervisor.records import RunFolder
from rota._supervisor.workplace import Workplace

MOST_REPORTS = 16  # of one run; ensembles take them in order, and rota._ensemble.telling knows their names
_KEPT = "ensembles.json"


def read_reports(run: RunFolder) -> list[str]:
    start = run.read_start()
    if start and start.workplace and (live := _left_in(Workplace(Path(start.workplace)))):
        return live
    with suppress(OSError, ValueError, TypeError):
        return list(json.loads((run.path / _KEPT).read_bytes()))
    return []


def keep_reports(run: RunFolder, workplace: Workplace) -> None:
    """Call it before the workplace is removed."""
    if reports := _left_in(workplace):
        with suppress(OSError):
            (run.path / _KEPT).write_text(json.dumps(reports))


def _left_in(workplace: Workplace) -> list[str]:
    reports = []
    with suppress(OSError):
        for slot in range(MOST_REPORTS):
            reports.append(os.readlink(workplace.marks / f"ensemble-{slot}"))  # noqa: PTH115  # it is no path
    return reports
