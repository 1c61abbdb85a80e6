"""What `rota run` and `rota show` say of a job's code and secrets."""

from pathlib import PurePosixPath

from rota._api.code import Code
from rota._api.records import Job
from rota._cli.terminal import note
from rota._model.units import counted, format_memory


def fields(job: Job) -> list[tuple[str, str | None]]:
    code, snapshot = job.code, job.code.snapshot if job.code else None
    return [
        ("Code", _commit(code) if code else None),
        ("Snapshot", f"{snapshot.digest[:12]}, {counted(snapshot.files, 'file')}" if snapshot else None),
        ("Runs in", _start(job)),
        ("Secrets", ", ".join(job.secrets)),
    ]


def note_snapshot(job: Job) -> None:
    if job.code is None or (snapshot := job.code.snapshot) is None:
        return
    note(
        f"Froze {counted(snapshot.files, 'file')} ({format_memory(snapshot.size)}). Every attempt starts in "
        f"{_start(job)}, and what it writes to relative paths stays there; on its node, if nodes share no storage."
    )
    if snapshot.links:
        note(f"Ignored, so linked and not frozen: {_listed(list(snapshot.links))}.")
    if snapshot.import_paths:
        note(
            f"Editable installs are imported from the copy, through PYTHONPATH: {_listed(list(snapshot.import_paths))}"
        )


def _start(job: Job) -> str | None:
    if job.code is None or job.code.snapshot is None:
        return None
    return str(job.code.snapshot.copy / PurePosixPath(job.folder).relative_to(job.code.root))


def _commit(code: Code) -> str | None:
    if code.commit is None:
        return None
    commit = f"commit {code.commit[:10]}" if code.commit else "no commit yet"
    if not code.changes:
        return f"{commit}, with no uncommitted changes"
    return f"{commit}, with uncommitted changes ({code.digest}) to {_listed(list(code.changes), code.change_count)}"


def _listed(paths: list[str], count: int | None = None) -> str:
    from rota._supervisor.code.checkout import listed  # `rota queue` has no need of subprocess

    return listed(paths, count)
