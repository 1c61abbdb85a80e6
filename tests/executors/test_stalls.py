"""Real jobs that hang, and healthy ones that look a little like them. Most run on one machine and on many."""

import shutil
import sys
from pathlib import Path

import pytest

from rota._executors.base import Rank
from rota._executors.stalls import Suspicion
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from rota._supervisor.handles import Result
from rota._supervisor.monitoring.pulse import Pulse, read_pulse
from rota._supervisor.records import End
from tests.support.agents import Agents
from tests.support.runs import PATH, Runs, bash, python, until
from tests.support.supervising import AS_NOBODY, folder_of, needs_accounts, public_folder

TIMEOUT = 1.5
HANGS = bash("echo ready; exec sleep 600")
PRINTS = bash("echo ready; until [ -e quiet ]; do echo step; sleep 0.05; done; exec sleep 600")
BEATS = bash("echo ready; while sleep 0.05; do touch $ROTA_RUN_DIR/heartbeat; done")
# It holds the GIL as it hangs, so no Python code could report on it.
LOCKS_UP = """
import ctypes
from rota import job

def exchange():
    password = "hunter" + "2"
    job.heartbeat()
    while True:
        ctypes.PyDLL(None).pause()

exchange()
"""


@pytest.fixture(params=["one machine", "many"])
def anywhere(request, tmp_path):
    with Runs(tmp_path) if request.param == "one machine" else Agents(tmp_path, nodes=2, silence=6) as runs:
        yield runs


def pulse(runs, job, rank):
    return read_pulse(folder_of(runs, job, rank).pulse)


def outlive_a_stall(runs, node="n0"):
    """Lets enough time pass for a stall to be noticed, by having another job stall."""
    assert runs.run(Rank(Member(node, ()), HANGS), stall_timeout=TIMEOUT).stalled


def chatty_start(source):
    """A slow start of Python must not be taken for the stall."""
    return ("bash", "-c", 'while sleep 0.1; do echo loading; done & exec "$@"', "-", *python(source))


def test_a_gang_stalls_only_once_no_rank_shows_life(anywhere):
    printing = anywhere.launch_until_ready(PRINTS, HANGS, stall_timeout=TIMEOUT)
    beating = anywhere.launch_until_ready(BEATS, HANGS, stall_timeout=TIMEOUT)
    outlive_a_stall(anywhere)
    assert [anywhere.report(job) for job in (printing, beating)] == [None, None]
    assert [pulse(anywhere, printing, rank) for rank in (0, 1)] == [Pulse.PRINTING, Pulse.SILENT]

    (anywhere.folder / "quiet").touch()
    ended = anywhere.wait(printing)
    assert (ended.exit, ended.stalled, ended.failed_rank) == (Exit.FAILURE, True, None)
    assert ended.detail.startswith("It stalled: no rank showed a sign of life for ")
    for rank in (0, 1):
        assert f"These are its processes on n{rank}" in anywhere.log(printing, rank)
        assert "(sleep), from /proc:\nThread " in anywhere.log(printing, rank)
    assert anywhere.report(beating) is None


def test_once_any_rank_has_sent_heartbeats_no_chatter_hides_a_hang(runs):
    assert runs.run(bash("touch $ROTA_RUN_DIR/heartbeat; sleep 600"), PRINTS, stall_timeout=TIMEOUT).stalled


@pytest.mark.parametrize("source", ["faulthandler", "py-spy"])
def test_python_stacks_are_saved_without_local_variables(runs, source):
    if source == "py-spy" and not shutil.which("py-spy", path=PATH):
        pytest.skip("py-spy is not installed")
    tools = runs.folder / "bin"
    tools.mkdir()
    for name in ("bash", "sleep", source)[: 3 if source == "py-spy" else 2]:
        (tools / name).symlink_to(shutil.which(name, path=PATH))
    ended = runs.run(chatty_start(LOCKS_UP), stall_timeout=TIMEOUT, environment={"PATH": str(tools)}, grace=0)
    assert (ended.stalled, ended.failed_rank, ended.failed_node) == (True, 0, "n0")
    saved_by, _, stacks = runs.log(ended.job).partition(f"({Path(sys.executable).name}), from ")[2].partition(":")
    if (source, saved_by) == ("py-spy", "faulthandler"):
        pytest.skip("py-spy may not read other processes here")
    assert (saved_by, "exchange" in stacks, "hunter" in runs.log(ended.job)) == (source, True, False)


@needs_accounts
def test_a_py_spy_on_the_jobs_path_runs_as_the_jobs_account(runs):
    with public_folder() as tools:
        (tools / "py-spy").write_text('#!/bin/sh\nprintf "\\nThread of %s\\n" "$(id -un)"\n')
        (tools / "py-spy").chmod(0o755)
        shutil.copy("/bin/sleep", tools / "python3")
        options = AS_NOBODY | {"environment": {"PATH": f"{tools}:/usr/bin:/bin"}}
        ended = runs.run(("python3", "600"), stall_timeout=1, **options)
    assert "from py-spy:\nThread of nobody\n" in runs.log(ended.job)


def test_a_hang_after_the_work_was_declared_finished_is_no_failure(runs):
    assert runs.run(bash("touch $ROTA_RUN_DIR/finished; sleep 600"), stall_timeout=1).exit is Exit.FINISHED


def test_a_new_server_notices_a_stall_that_began_without_one(anywhere):
    job = anywhere.launch_until_ready(HANGS, HANGS, stall_timeout=TIMEOUT)
    anywhere.executor.close()
    until(lambda: {pulse(anywhere, job, rank) for rank in (0, 1)} == {Pulse.SILENT})
    assert len(anywhere.processes()) == 2
    anywhere.start_executor()
    anywhere.executor.recover([(job, 1)])
    assert anywhere.wait(job).stalled


def test_what_a_node_said_before_it_was_cut_off_causes_no_stall(tmp_path):
    wakes = bash("echo ready; until [ -e quiet ]; do sleep 0.05; done; while sleep 0.05; do echo step; done")
    with Agents(tmp_path, nodes=2, silence=12) as agents:
        job = agents.launch_until_ready(PRINTS, wakes, stall_timeout=TIMEOUT)
        outlive_a_stall(agents)  # by now the server has heard that rank 1 is silent
        agents.network.cut.add("n1")
        (tmp_path / "quiet").touch()
        outlive_a_stall(agents)
        assert [pulse(agents, job, rank) for rank in (0, 1)] == [Pulse.SILENT, Pulse.PRINTING]
        assert "stalled" not in agents.log(job)


def confirmed_at(pulses, results):
    suspicion = Suspicion()
    return next((now for now in range(1000) if suspicion.is_confirmed(100, pulses, results, now, now)), None)


def test_silent_ranks_get_a_whole_timeout_after_the_one_that_printed_has_finished():
    finished = Result(0, None, End(0, 0, 0), launched=True)
    assert confirmed_at([Pulse.SILENT, Pulse.SILENT], [None, None]) < 10
    assert 100 <= confirmed_at([Pulse.PRINTING, Pulse.SILENT], [finished, None]) < 110


def test_a_gang_that_waits_for_a_replacement_or_has_just_got_one_has_not_stalled():
    lost = Result(0, None, None, launched=True)
    assert confirmed_at([Pulse.FLAT, Pulse.FLAT], [lost, None]) is None
    assert confirmed_at([Pulse.UNKNOWN, Pulse.FLAT], [None, None]) is None


def test_a_worker_killed_for_memory_is_named_though_another_rank_failed_first(anywhere):
    greedy = bash(f"{sys.executable} -c \"b'x' * (400 << 20)\"; touch killed; exec sleep 600")
    notices = bash("until [ -e killed ]; do sleep 0.02; done; exit 3")
    job = anywhere.launch(notices, Rank(Member("n1", ()), greedy, memory=64 << 20))
    ended = anywhere.wait(job)
    if why_not := anywhere.executor.inspect(job, 1).limits[1].why_not:
        pytest.skip(why_not)
    assert (ended.failed_rank, ended.failed_node, ended.out_of_memory, anywhere.processes()) == (0, "n0", True, [])
    assert ended.detail == "Rank 0 on n0 exited with status 3. A process of rank 1 on n1 ran out of memory (limit 64M)."
    assert anywhere.executor.read_log(job, 1, 1, -5) == anywhere.log(job, 1).encode()[-5:]
