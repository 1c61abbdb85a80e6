"""`rota ensemble status`, `failures`, `output` and `plot`."""

import os
import shlex
import sys
from dataclasses import dataclass
from itertools import accumulate, islice
from pathlib import Path

from rota._cli.ensemble.progress import rate_text
from rota._cli.terminal import Style, Styled, note, print_fields, print_json, print_line, shortened
from rota._cli.wording import moment
from rota._ensemble.commands.record import Record, Status
from rota._errors import InputError
from rota._model.units import counted, format_duration

_MOST_LISTED = 20
_MOST_PLOTTED = 50
_OUTPUT_LINES = 10
_STYLE_BY_STATE = {"running": Style.GREEN, "interrupted": Style.YELLOW, "failed": Style.RED}


@dataclass(frozen=True, slots=True)
class _ShownFailure:
    task: str
    command: str
    cause: str
    message: str
    status: int | None
    attempts: int
    node: str
    output: str


def show_status(which: str | None, as_json: bool) -> None:
    status = Record(which).status()
    if as_json:
        print_json(status)
        return
    print_line(f"Ensemble {status.name}", Style.BOLD)
    print_fields(
        [
            ("state", Styled(status.state, _STYLE_BY_STATE.get(status.state, Style.PLAIN))),
            ("tasks", _tasks(status)),
            ("time", _time(status)),
            ("use", None if status.use is None else f"{status.use:.0%} of {counted(status.cores, 'core')}"),
            ("rate", rate_text(status.rate) if status.rate else None),
            ("time left", None if status.seconds_left is None else f"about {format_duration(status.seconds_left)}"),
            ("started", moment(status.started_at) if status.started_at else None),
            ("journal", status.journal),
        ]
    )
    if status.state == "interrupted":
        note("To resume, run the same command again.")
    if status.failed:
        note(f"`rota ensemble failures {shlex.quote(status.name)}` shows what failed.")


def show_failures(which: str | None, everything: bool, as_json: bool) -> None:
    record = Record(which)
    failures = record.failures()
    if as_json:
        print_json(
            [
                _ShownFailure(task, command, f.cause, f.message, f.status, f.attempts, f.node, f.output)
                for task, command, f in failures
            ]
        )
        return
    shown = failures if everything else failures[:_MOST_LISTED]
    for task, command, failure in shown:
        where = f" on {failure.node}" if failure.node else ""
        tries = f" after {failure.attempts} tries" if failure.attempts > 1 else ""
        print_line(f"Task {task} failed{where}{tries}: {failure.message}", Style.RED)
        for at, line in enumerate(command.splitlines()):
            print_line(f"  {'>' if at else '$'} {line.expandtabs()}", Style.BOLD)
        for line in (failure.output + failure.traceback).rstrip().splitlines()[-_OUTPUT_LINES:]:
            print_line(f"  | {line.expandtabs()}")
    if not failures:
        note(f"No task of {record.name} has failed.")
        return
    more = f"; --all lists the other {len(failures) - len(shown):,}" if len(shown) < len(failures) else ""
    of = f" --of {shlex.quote(which)}" if which else ""
    note(f"{counted(len(failures), 'task')} failed{more}. `rota ensemble output TASK{of}` prints all that one wrote.")


def show_output(which: str | None, task: str | None) -> None:
    record = Record(which)
    if task is not None:
        output = record.output_of(task)
        if output is None:
            raise InputError(f"No task {task!r} of {record.name} has ended. Tasks are named like 7, or train.7.")
        sys.stdout.buffer.write(output)
        return
    silent = True
    for name, output in record.outputs():
        silent = False
        sys.stdout.buffer.writelines(b"%s: %s\n" % (os.fsencode(name), line) for line in output.splitlines())
    if silent:
        note(f"No task of {record.name} has written anything.")


def write_plot(which: str | None, out: str) -> None:
    from rota._report.ensemble import FailedTask, Use, render_ensemble

    record = Record(which)
    status, failures = record.status(), record.failures()
    listed = [
        FailedTask(task, shortened(command, 300), failure.message)
        for task, command, failure in islice(failures, _MOST_PLOTTED)
    ]
    samples = record.use() if status.succeeded + status.failed else []
    edges = list(accumulate((sample.seconds for sample in samples), initial=0.0))
    use = Use(
        edges,
        busy=[round(sample.busy, 3) for sample in samples],
        cores=[sample.cores for sample in samples],
        busy_gpus=[round(sample.busy_gpus, 3) for sample in samples],
        gpus=[sample.gpus for sample in samples],
        rates=[sample.ended / sample.seconds for sample in samples],
        resumed=[edges[at] for at in range(1, len(samples)) if samples[at].run != samples[at - 1].run],
    )
    had = sum(sample.cores * sample.seconds for sample in samples)
    used = f"{sum(sample.busy * sample.seconds for sample in samples) / had:.0%}" if had else "-"
    cards = [
        ("Succeeded", f"{status.succeeded:,}", "so far" if status.tasks is None else f"of {status.tasks:,}"),
        ("Failed", f"{status.failed:,}", "after any retries" if status.failed else "no task failed"),
        ("Use", used, "of the cores' time went to tasks that ended"),
        ("Time", format_duration(edges[-1]), f"over {counted(status.runs, 'run')}"),
    ]
    sentence = f"{status.state.capitalize()}: {_tasks(status)}."
    page = render_ensemble(status.name, sentence, cards, use, listed, len(failures) - len(listed))
    try:
        Path(out).write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    note(f"Wrote {out}.")


def _tasks(status: Status) -> str:
    counts = f"{status.succeeded:,} succeeded, {status.failed:,} failed"
    return counts if status.tasks is None else f"{counts}, {status.left:,} left, of {status.tasks:,}"


def _time(status: Status) -> str:
    return format_duration(status.seconds) + (f" in run {status.runs:,}" if status.runs > 1 else "")
