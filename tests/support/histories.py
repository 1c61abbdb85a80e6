"""Importing a history in this process, and reading the scenario back as the simulator does."""

import shutil
from functools import partial
from pathlib import Path

from rota._files.scenario import read_scenario
from rota._import.findings import Findings
from rota._import.folder import open_folder
from rota._import.history import Terms, import_history
from rota._import.job_readers.job_table import parse_mapping, read_job_table
from rota._import.job_readers.sacct import read_sacct
from rota._import.job_readers.slurm_jobs import SlurmOptions
from rota._import.job_readers.swf import read_swf
from rota._import.past_jobs import Source
from rota._import.recorded import read_recorded
from rota._import.selection import Selection


class Imported:
    def __init__(self, folder: Path, findings: Findings) -> None:
        self.folder, self.findings = folder, findings
        self.scenario = read_scenario(folder)
        self.jobs = {job.name: job for job in self.scenario.jobs}
        self.recorded = {record.id: record for record in read_recorded(folder)}
        self.skipped = {entry.reason: entry.count for entry in findings.skipped}
        self.assumed = " ".join(assumption.text for assumption in findings.assumed)

    def column(self, *fields: str) -> dict:
        values = {name: tuple(getattr(job, field) for field in fields) for name, job in self.jobs.items()}
        return {name: value if len(fields) > 1 else value[0] for name, value in values.items()}


def imported(
    place: Path, kind: str, source: str | bytes | Path, *, slurm: SlurmOptions | None = None, mapped=(),
    terms: Terms | None = None, timezone=None, fresh=True, force=False, on_progress=None, **selection,
) -> Imported:  # fmt: skip
    """`source` is a file, or what is in one. The scenario goes to `place`/out."""
    if not isinstance(source, Path):
        (place / "history").write_bytes(source.encode() if isinstance(source, str) else source)
        source = place / "history"
    if fresh:
        shutil.rmtree(place / "out", ignore_errors=True)
    if kind == "swf":
        selection.setdefault("cpus_per_gpu", 1)
    read = {
        "sacct": partial(read_sacct, options=slurm or SlurmOptions()),
        "csv": partial(read_job_table, columns=parse_mapping(mapped)),
        "swf": read_swf,
    }[kind]
    findings = Findings("jobs", str(source))
    with open_folder(place / "out", findings, force) as folder:
        opened = Source(source, findings, timezone, on_progress)
        import_history(folder, opened, read, Selection(**selection), terms or Terms())
    return Imported(place / "out", findings)
