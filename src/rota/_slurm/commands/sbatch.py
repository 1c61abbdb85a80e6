"""`sbatch`: `rota run --detach SCRIPT`, with Slurm's command line and answer."""

import sys
from collections.abc import Sequence
from pathlib import Path

from rota._api.records import Job
from rota._client.client import Client
from rota._errors import InputError, quote
from rota._slurm.options import Setting, parse_command_line
from rota._slurm.script import read_script
from rota._slurm.translation import Translation, translate

_OWN = frozenset({"parsable", "quiet", "verbose", "wait", "wrap", "test-only", "help", "usage", "version"})
_HELP = """\
Usage: sbatch [OPTIONS] [SCRIPT [ARGUMENTS]]
This is Rota's stand-in for Slurm's command. With no script, it reads one from standard input.

It takes the options that `rota run` reads in #SBATCH lines, and these:
      --wrap COMMAND    Run this shell command in place of a script.
      --parsable        Print only the job's id.
  -Q, --quiet           Print nothing but warnings and errors.
  -W, --wait            Wait for the job to end, and exit as it did.
      --test-only       Say when it would start, and submit nothing."""


def main(words: list[str]) -> int:
    settings, rest = parse_command_line(words)
    own = {setting.name: setting.value for setting in settings if setting.name in _OWN}
    if own.keys() & {"help", "usage", "version"}:
        print(_HELP)
        return 0
    text, name = _script(own.get("wrap"), rest)
    translation = translated("sbatch", text, name, rest[1:], [each for each in settings if each.name not in _OWN])
    with Client() as client:
        if "test-only" in own:
            print(*(f"sbatch: {line}" for line in client.dry_run(translation.request).text), sep="\n", file=sys.stderr)
            return 0
        job = client.submit(translation.request, clean_env=translation.clean_env)
        number = job.array.id if job.array else job.id
        if "parsable" in own or "quiet" not in own:
            print(number if "parsable" in own else f"Submitted batch job {number}", flush=True)
        return _wait(client, job) if "wait" in own else 0


def translated(caller: str, text: str, name: str, arguments: Sequence[str], settings: Sequence[Setting]) -> Translation:
    translation = translate(text, name, arguments, settings)
    for warning in translation.warnings:
        print(f"{caller}: warning: {warning}", file=sys.stderr)
    return translation


def _script(wrapped: str | None, words: Sequence[str]) -> tuple[str, str]:
    """Its text, and the name that Slurm would give it."""
    if wrapped is not None:
        if words:
            raise InputError(f"--wrap takes the place of a script, so {quote(words[0])} cannot follow. Quote it all.")
        if not wrapped.strip():
            raise InputError("--wrap is empty.")
        return f"#!/bin/sh\n{wrapped}\n", "wrap"
    if words:
        return read_script(Path(words[0])), words[0]
    text = sys.stdin.buffer.read().decode("utf-8-sig", errors="surrogateescape") if sys.stdin else ""
    if not text.strip():
        raise InputError("No script was named, and standard input is empty.")
    return text.replace("\r\n", "\n"), "sbatch"


def _wait(client: Client, first: Job) -> int:
    """The highest exit status, if it is an array's first task."""
    ids = [task.id for task in client.array(first.array.id).tasks] if first.array else [first.id]
    return max(exit_status(client.wait(job)) for job in ids)


def exit_status(job: Job) -> int:
    return 1 if job.exit_code is None else job.exit_code
