"""`rota ensemble run`: from its flags to a plan, and from the end of the run to a verdict."""

import os
import shlex
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from rota._cli.common import parsed
from rota._cli.ensemble.progress import Meter, rate_text
from rota._cli.signals import stopping_on_signals
from rota._cli.terminal import note, print_line, shortened
from rota._ensemble.commands import folder
from rota._ensemble.commands.plan import OPTION_PARSERS, SETTING_PARSERS, Group, Plan, fill, read_commands, task_options
from rota._ensemble.commands.points import Axis, parse_axis
from rota._ensemble.commands.runner import Outcome, Runner
from rota._ensemble.commands.template import as_text
from rota._errors import InputError
from rota._files.values import parse_integer
from rota._model.units import counted, format_duration

Flags = Mapping[str, Any]

_ABOUT_THE_JOURNAL = ("journal", "fresh", "retry_failed")
_LONGEST_COMMAND_SHOWN = 100


def run_ensemble(flags: Flags) -> int:
    """The exit status."""
    plan, default_journal = _read(flags)
    if flags["no_journal"] and (clash := [key for key in _ABOUT_THE_JOURNAL if flags[key]]):
        raise InputError(f"--no-journal does not go with {_flag(clash[0])}.")
    if not plan.count:
        note(f"{flags['what'][0]} has no commands, so nothing was run.")
        return 0
    if flags["dry_run"]:
        _print_plan(plan)
        return 0
    with ExitStack() as stack:
        journal = _choose_journal(flags, default_journal)
        runner = Runner(plan, journal)
        meter = Meter(plan.count, silent=bool(flags["quiet"]))
        stack.callback(meter.clear)
        # The journal survives a sudden end.
        received = stack.enter_context(stopping_on_signals(runner.stop, second_ctrl_c_kills=True))
        began = time.monotonic()
        outcome = runner.run(meter.show)
        meter.clear()
        if outcome.succeeded < plan.count or not flags["quiet"]:
            _report(plan, outcome, time.monotonic() - began)
            if journal:
                _advise(plan, outcome, journal, fresh=bool(flags["fresh"]))
    if outcome.succeeded == plan.count:
        return 0
    return 128 + received[0] if received else 1


def _read(flags: Flags) -> tuple[Plan, Path]:
    """The plan, and its journal unless another is given."""
    options, settings = _given(flags, OPTION_PARSERS), _given(flags, SETTING_PARSERS)
    if flags["no_steal"]:
        settings["steal"] = False
    settings["emulate_nodes"] = parsed(
        "--emulate-nodes", flags["emulate_nodes"], partial(parse_integer, least=1, most=256)
    )
    settings |= {"ray_address": flags["ray_address"], "retry_failed": bool(flags["retry_failed"])}
    words = tuple(flags["what"] or ())
    if not any(word.strip() for word in words[:1]):
        raise InputError("There is nothing to run. Give a file of commands, or see `rota ensemble run --help`.")
    settings |= {"name": _name_of(words), "report": bool(flags["report"])}
    if flags["grid"] or flags["rows"]:
        command = words[0] if len(words) == 1 else words
        if isinstance(command, str) and os.access(command, os.R_OK) and not os.access(command, os.X_OK):
            raise InputError(f"--grid and --rows fill a command given after `--`, not a file like {command}.")
        grid = [axis for text in flags["grid"] or () if (axis := parsed("--grid", text, _parse_grid))]
        tasks = fill(command, grid, Path(flags["rows"]) if flags["rows"] else None)
        return Plan.of([Group("", tasks, task_options(options))], settings), folder.journal_of_template(command)
    if len(words) > 1:
        raise InputError("Give one file of commands, or a command with --grid or --rows to fill it from.")
    path = Path("/dev/stdin" if words[0] == "-" else words[0])
    if path.suffix.lower() in (".yaml", ".yml"):
        from rota._ensemble.commands.plan_file import read_plan

        return read_plan(path, options, settings), folder.journal_of_file(path)
    if path.suffix.lower() in (".csv", ".tsv"):
        raise InputError(f"{path} is a table. Run a command for each row: --rows {path} -- COMMAND {{column}}")
    return Plan.of([Group("", read_commands(path), task_options(options))], settings), folder.journal_of_file(path)


def _name_of(words: Sequence[str]) -> str:
    """Any user may see it, so it is only the file's name, the script's or the program's."""
    if len(words) == 1 and os.path.lexists(words[0]):
        return Path(words[0]).name
    first = [word for word in " ".join(words).split() if "=" not in word][:2]
    return Path(next((word for word in first if word.endswith((".py", ".sh"))), "".join(first[:1]))).name


def _flag(key: str) -> str:
    return f"--{key.replace('_', '-')}"


def _given(flags: Flags, parsers: Mapping[str, Callable[[str], Any]]) -> dict[str, Any]:
    return {key: parsed(_flag(key), flags[key], parse) for key, parse in parsers.items() if flags.get(key) is not None}


def _parse_grid(text: str) -> Axis:
    name, equals, values = text.partition("=")
    if not equals:
        raise InputError("write NAME=VALUES, like lr=0.1,0.01 or seed=1..100.")
    return parse_axis(name.strip(), values)


def _choose_journal(flags: Flags, default: Path) -> Path | None:
    if flags["no_journal"]:
        return None
    if not flags["journal"]:
        folder.make_folder()
    journal = Path(flags["journal"] or default)
    if flags["fresh"] and os.environ.get("ROTA_ATTEMPT", "1") != "1":  # a preempted job must not start over
        note("Resuming despite --fresh, as this is not the job's first attempt.")
    elif flags["fresh"]:
        folder.forget(journal)
    return journal


def _print_plan(plan: Plan) -> None:
    def write(line: str) -> None:
        sys.stdout.buffer.write(f"{line}\n".encode(errors="surrogateescape"))

    show: Callable[[str], None] = print_line if sys.stdout.isatty() else write  # a pipe gets what a shell can run
    for group in plan.groups:
        if group.name:
            after = f", after {', '.join(group.after)}" if group.after else ""
            show(f"# {group.name}: {counted(group.tasks.count, 'task')}{after}")
        for _, command in group.tasks:
            show(as_text(command))
    note(f"{counted(plan.count, 'task')}. Nothing was run.")


def _report(plan: Plan, outcome: Outcome, seconds: float) -> None:
    for task, command, failure in outcome.first_failures:
        note(f"Task {task} failed: {failure.message.rstrip('.')}. {shortened(command, _LONGEST_COMMAND_SHOWN)}")
        for line in failure.output.strip().splitlines()[-3:]:
            note(f"  | {shortened(line.expandtabs(), 200)}")
    for group, cause in outcome.skipped.items():
        note(f"Group {group} was not run: it comes after {cause}, which did not succeed.")
    left = plan.count - outcome.succeeded - outcome.failed
    ran = outcome.succeeded + outcome.failed - outcome.replayed
    verdict = f"{outcome.succeeded:,} of {counted(plan.count, 'task')} succeeded"
    verdict += "".join(f", {count:,} {word}" for count, word in ((outcome.failed, "failed"), (left, "left")) if count)
    if ran:
        verdict += f". {ran:,} ran in {format_duration(max(seconds, 0.1))}, {rate_text(ran / seconds)}"
        if plan.settings.emulate_nodes:
            verdict += f", on {counted(plan.settings.emulate_nodes, 'emulated node')}"
    if outcome.replayed:
        verdict += f"{';' if ran else '.'} {outcome.replayed:,} had ended before"
    limit = f"Stopped at the limit of {counted(plan.max_failures or 0, 'failure')}. " * outcome.at_limit
    note(f"{limit or 'Stopped. ' * outcome.stopped}{verdict}.")


def _advise(plan: Plan, outcome: Outcome, journal: Path, *, fresh: bool) -> None:
    if outcome.failed:
        listing = shlex.join(["rota", "ensemble", "failures", folder.name_of(journal)])
        note(f"See `{listing}`. Add --retry-failed to run those tasks again.")
    if outcome.stopped and outcome.succeeded + outcome.failed < plan.count:
        note(f"To resume, run the same command again{' without --fresh' * fresh}.")
    elif outcome.replayed and outcome.replayed == outcome.succeeded and not outcome.failed:
        note("Add --fresh to run them all again.")
