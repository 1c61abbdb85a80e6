"""A run's MIG instance, which is made before its command starts and removed once its last process has gone.

The supervisor has no NVML, so a program that the executor names does both.
"""

from rota._supervisor import children
from rota._supervisor.records import FOLDER_VARIABLE, Made, RunFolder, RunSpec

PATIENCE = 120.0  # seconds to make or to remove it; the driver may be slow, and others wait for the same card


def make(spec: RunSpec, folder: RunFolder) -> Made:
    """It waits for the card, even if a stop is ordered: an instance that is half made is the hardest to clear up."""
    folder.forget_made()
    failure = _run("make", spec, folder)
    return folder.read_made() or Made(fault=f"its MIG instance was not made, as {failure or 'the disk is full'}")


def remove(spec: RunSpec, folder: RunFolder) -> None:
    if failure := _run("remove", spec, folder):
        folder.add_to_log(f"Its MIG instance on {spec.node} was not removed, as {failure}. Rota will try again.")


def _run(verb: str, spec: RunSpec, folder: RunFolder) -> str:
    """A clause on why the program failed, if it did."""
    variables = spec.instance_variables | {FOLDER_VARIABLE: spec.folder}
    try:
        program = children.start_script([*spec.instance_program, verb], variables, folder.scripts_log)
    except OSError as error:
        return f"no process could be started for that ({error.strerror})"
    if (status := children.wait(program, PATIENCE)) is None:
        return f"the driver did not answer within {PATIENCE:g} s"
    return f"the process for that failed; see {folder.scripts_log}" if status else ""
