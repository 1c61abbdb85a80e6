"""The folder that a simulation's files go to. Other files in it are never touched."""

import json
from pathlib import Path
from tempfile import TemporaryFile

from rota._errors import InputError, RotaError
from rota._files.staging import replacing
from rota._plain import to_plain
from rota._simulator.runs_file import write_runs
from rota._simulator.summary import Summary
from rota._simulator.trial import Trial

RUNS, REPORT, SUMMARY = _OWN_FILES = ("runs.csv", "report.html", "summary.json")


def check_folder(folder: Path) -> None:
    """Refuse a folder that results could not be written to. Changes nothing."""
    try:
        nearest = next(path for path in (folder, *folder.parents) if path.exists() or path.is_symlink())
        if not nearest.is_dir():
            raise InputError(f"--out {folder}: {nearest} is not a folder.")
        for name in _OWN_FILES:
            if (folder / name).is_dir():
                raise InputError(f"--out {folder}: {folder / name} is a folder, where a file must go.")
        TemporaryFile(dir=nearest).close()  # permissions alone say nothing of a read-only disk
    except OSError as error:
        raise InputError(f"--out {folder} cannot be written to: {error.strerror}.") from None


def write_results(folder: Path, trial: Trial, summary: Summary, report: str | None) -> list[Path]:
    """Returns the files written. With no report, an old one goes, as it would describe another run."""
    try:
        with replacing(folder, _OWN_FILES) as staging:
            write_runs(trial.simulation, staging / RUNS)
            (staging / SUMMARY).write_text(json.dumps(to_plain(summary), indent=2) + "\n", encoding="utf-8")
            if report is not None:
                (staging / REPORT).write_text(report, encoding="utf-8")
    except OSError as error:
        raise RotaError(f"The results could not be written to {folder}: {error.strerror}.") from None
    return [folder / name for name in (RUNS, SUMMARY, REPORT) if (folder / name).exists()]
