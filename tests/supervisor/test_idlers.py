from contextlib import suppress
from functools import partial

import psutil

from rota._scheduler.events import Exit
from tests.support.pools import is_gone
from tests.support.runs import bash, is_running, name_of, until

TELL = "echo $PPID; ls /proc/$PPID/fd | wc -l; grep SigIgn /proc/$$/status; echo ${SECRET-none}"


def supervisor_of(runs, ended) -> int:
    return int(runs.log(ended.job).split()[0])


def two_runs_of_one_supervisor(runs, first: dict, script: str):
    """An idler waits only a moment, which a busy machine may miss."""
    for _ in range(20):
        earlier = runs.run(bash(f"{TELL}; exit 3"), **first)
        until(partial(is_idle_or_gone, supervisor_of(runs, earlier)))
        later = runs.run(bash(script))
        if supervisor_of(runs, earlier) == supervisor_of(runs, later):
            return earlier, later
        for each in earlier, later:  # two idlers would take turns for ever
            until(partial(is_gone, supervisor_of(runs, each)))
    raise AssertionError("no supervisor was used again")


def is_idle_or_gone(pid: int) -> bool:
    try:
        return name_of(psutil.Process(pid)) != "rota-supervisor"
    except psutil.NoSuchProcess:
        return True


def test_a_supervisor_that_is_used_again_keeps_nothing_of_its_last_run(runs):
    secret = {"environment": {"PATH": "/usr/bin:/bin", "SECRET": "x" * 100_000}}
    earlier, later = two_runs_of_one_supervisor(runs, secret, TELL)
    assert (earlier.exit_code, later.exit_code) == (3, 0)
    (_, files_before, *signals_before, _), (_, files, *signals, seen) = (
        runs.log(each.job).split() for each in (earlier, later)
    )
    assert int(files) <= int(files_before) + 2  # it may be in the midst of opening one
    assert (signals, seen) == (signals_before, "none")


def test_an_idler_takes_an_order_that_is_larger_than_its_socket(runs):
    padding = {f"PAD{number}": "x" * 100_000 for number in range(8)}
    for _ in range(3):
        ended = runs.run(bash("echo $PPID ${#PAD7}"), environment={"PATH": "/usr/bin:/bin", **padding})
        assert runs.log(ended.job).split()[1] == "100000"
        until(partial(is_idle_or_gone, supervisor_of(runs, ended)))


def test_an_idler_that_has_died_costs_no_launch(runs):
    first = runs.launch_until_ready(bash("echo ready; until [ -e go ]; do sleep 0.01; done"))
    supervisor = runs.supervisor(first)
    (runs.folder / "go").touch()
    until(lambda: is_idle_or_gone(supervisor.pid))
    with suppress(psutil.NoSuchProcess):
        supervisor.kill()
    until(lambda: not is_running(supervisor))
    assert runs.run(bash("true")).exit is Exit.FINISHED


def test_an_idler_that_is_not_needed_leaves(runs):
    job = runs.launch_until_ready(bash("echo ready; sleep 600"))
    supervisor = runs.supervisor(job)
    runs.stop(job)
    until(lambda: not is_running(supervisor))
