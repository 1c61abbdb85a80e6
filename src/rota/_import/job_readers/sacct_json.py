"""The records of `sacct --json`, and of slurmrestd's /slurmdb/VERSION/jobs."""

import sys
from collections.abc import Iterator
from typing import Any

from rota._errors import InputError, quote
from rota._files.problems import Problems
from rota._files.times import LONGEST_TIME
from rota._files.values import parse_name
from rota._import.job_readers.json_stream import JsonStream
from rota._import.job_readers.slurm_jobs import Resources, plain_state, resources_of
from rota._import.past_jobs import Source
from rota._model.units import MINUTE

_NOT_SET = 0xFFFFFFFE  # Slurm's NO_VAL. The next number is its INFINITE


def read_records(source: Source, chunks: Iterator[str]) -> Iterator[tuple[int, dict[str, Any]]]:
    source.origin = 0.0
    problems = Problems(source.path)
    for line, job in _jobs(source, JsonStream(source.path, chunks)):
        try:
            record = _record(job)
        except InputError as error:
            problems.add(line, None, str(error))
            if problems.full:
                break
        else:
            yield line, record
    problems.raise_any()


def _jobs(source: Source, stream: JsonStream) -> Iterator[tuple[int, Any]]:
    """The file may hold several outputs in a row, or what `jq .jobs` or `jq .jobs[]` makes of one."""
    while opening := stream.peek():
        if opening == "[":
            yield from stream.items()
            continue
        line, others, has_jobs = stream.line, {}, False
        for key in stream.names():
            if key == "jobs" and stream.peek() == "[":
                has_jobs = True
                yield from stream.items()
            else:
                others[key] = stream.value()
        if errors := others.get("errors"):
            cause = _get(errors[0], "description") or _get(errors[0], "error") if isinstance(errors, list) else errors
            source.findings.notes.append(f"Slurm reported an error, so jobs may be missing: {quote(str(cause))}.")
        if "job_id" in others:
            yield line, others
        elif not has_jobs:
            raise InputError(f"{source.path}, line {line}: this JSON has no list 'jobs', so it is not from sacct.")


def _record(job: Any) -> dict[str, Any]:
    if not isinstance(_get(job, "time"), dict) or _number(job, "job_id") is None:
        raise InputError(
            "this is not a job from sacct, which has a 'job_id' and a 'time'. squeue's JSON is no history."
        )
    state = _get(job, "state.current")
    if isinstance(state, list):  # from 23.11: the state, and then its flags
        state = "REQUEUED" if "REQUEUED" in state else next(iter(state), "")
    limit = _number(job, "time.limit")
    return {
        "id": _name(job),
        "user": _text(job, "user") or _text(job, "association.user"),
        "account": _text(job, "account") or _text(job, "association.account"),
        **{name: _text(job, name) for name in ("group", "partition", "qos")},
        "state": plain_state(parse_name(state)) if state and isinstance(state, str) else "",
        "submit": _number(job, "time.submission"),
        **{name: _number(job, f"time.{name}") for name in ("eligible", "start", "end", "suspended")},
        "duration": _number(job, "time.elapsed"),
        "limit": limit * MINUTE if limit else None,
        "allocated": _resources(_get(job, "tres.allocated")),
        "requested": _resources(_get(job, "tres.requested")),
        "nodes": _number(job, "allocation_nodes"),
        "cpus": _number(job, "required.CPUs"),
        "command": str(job.get("submit_line") or ""),
    }


def _name(job: dict[str, Any]) -> str:
    """As sacct's text has it, so that both forms of one history give the same ids."""
    for kind, part, mark in (("array", "task_id", "_"), ("het", "job_offset", "+")):
        if (whole := _number(job, f"{kind}.job_id")) and (index := _number(job, f"{kind}.{part}")) is not None:
            return f"{whole}{mark}{index}"
    return str(_number(job, "job_id"))


def _resources(entries: Any) -> Resources | None:
    if not entries or not isinstance(entries, list):
        return None
    names = ("/".join(filter(None, (_text(entry, "type"), _text(entry, "name")))) for entry in entries)
    counted = ((name, entry) for name, entry in zip(names, entries, strict=True) if name not in ("mem", "energy"))
    return resources_of((name, _number(entry, "count") or 0) for name, entry in counted)


def _get(data: Any, path: str) -> Any:
    for key in path.split("."):
        data = data.get(key) if isinstance(data, dict) else None
    return data


def _text(data: Any, path: str) -> str:
    value = _get(data, path)
    return "" if value in (None, "") else sys.intern(parse_name(str(value)))


def _number(data: Any, path: str) -> int | None:
    """From 23.02, many are like {"set": true, "infinite": false, "number": 60}."""
    value = _get(data, path)
    if isinstance(value, dict):
        value = value.get("number") if value.get("set", True) and not value.get("infinite") else None
    if isinstance(value, str) and value.isdecimal() and len(value) < 20:
        value = int(value)
    if value is None or value in ("", "Infinity"):
        return None
    if isinstance(value, bool) or not isinstance(value, int | float):
        raise InputError(f"{path} is {quote(str(value))}, not a number.")
    return int(value) if 0 <= value < min(_NOT_SET, LONGEST_TIME) else None
