"""`rota run train.sbatch`."""

from collections.abc import Sequence
from pathlib import Path

from rota._api.request import JobRequest
from rota._cli.terminal import note
from rota._slurm.script import is_script, read_script

_USUAL_FLAGS = frozenset({"--detach", "--dry-run", "--project", "--gpus", "--nodes", "--min-runtime", "--free"})


def script_request(words: Sequence[str]) -> tuple[JobRequest, bool] | None:
    """The request, and whether it asks for a clean environment. None if the first word names no batch script."""
    name, *arguments = words
    if not is_script(name):
        return None
    from rota._slurm.translation import translate

    translation = translate(read_script(Path(name)), name, arguments)
    for warning in translation.warnings:
        note(warning)
    if flag := next((word for word in arguments if word.partition("=")[0] in _USUAL_FLAGS), None):
        note(f"{flag} goes to the script. Rota's own flags come before {name}.")
    return translation.request, translation.clean_env
