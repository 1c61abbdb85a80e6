"""What follows the last of a run's processes, however it ended. The run's GPUs are free only after this."""

import fcntl
import os
import signal
import sys
from contextlib import suppress
from pathlib import Path

from rota._supervisor import children
from rota._supervisor.monitoring.progress import keep_reports
from rota._supervisor.records import RunFolder, Start
from rota._supervisor.system import accounts, cgroups
from rota._supervisor.workplace import Workplace

_LONGEST_CLEANUP = 60.0  # seconds


def clear_up(folder: RunFolder, start: Start, variables: dict[str, str]) -> None:
    """It waits for each step. `variables` are for the `after` script, beside the job's facts."""
    if start.cleanup:
        with suppress(OSError):
            _run_cleanup(start)
    if start.after:
        try:
            script = children.start_script(start.after, start.facts | variables, folder.scripts_log)
            failure = children.failure("after", children.wait(script, start.after_timeout), start.after_timeout)
        except OSError as error:
            failure = f"its after script could not be started ({error.strerror})"
        if failure:
            folder.add_to_log(f"Node {start.node} did not clear up properly: {failure}.")
    if start.workplace:
        keep_reports(folder, Workplace(Path(start.workplace)))
    if start.workplace and not Workplace(Path(start.workplace)).remove():
        folder.add_to_log(f"Not everything in {start.workplace} on {start.node} could be removed.")
    cgroups.remove(Path(group) for group in start.cgroups)


def main() -> None:
    """Clear up for a supervisor that died, once, though a restarted server may ask again meanwhile."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it was inherited as ignored, exit statuses would be lost
    folder = RunFolder(Path(sys.argv[1]))
    fcntl.flock(os.open(folder.path, os.O_RDONLY), fcntl.LOCK_EX)
    if not folder.cleared_mark.exists() and (start := folder.read_start()):
        last_alive = folder.last_alive() or 0.0
        clear_up(folder, start, {})
        with suppress(OSError):  # what that added to the log is no sign of life, and would have the downtime charged
            os.utime(folder.log, (last_alive, last_alive))
        folder.cleared_mark.touch(0o600)


def _run_cleanup(start: Start) -> None:
    account = accounts.find(start.account) if start.account else accounts.own()
    variables = account.runtime_variables()
    # Its output is dropped, as the job's account must hold no descriptor of a file in the run's folder.
    children.wait(children.start_script(start.cleanup, variables, Path(os.devnull), account), _LONGEST_CLEANUP)
