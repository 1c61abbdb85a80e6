import json

import psutil
import pytest

from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from rota._supervisor.inside import door, frames
from rota._supervisor.inside.frames import Kind, frame
from tests.support.runs import bash, is_running, until
from tests.support.supervising import Visitor, folder_of

SEEN = "pwd; env | grep -v -e ^_= -e ^SHLVL= | sort; cat /proc/self/cgroup; grep Sig[IB] /proc/self/status"


@pytest.fixture
def run(runs):
    return folder_of(runs, runs.launch_until_ready(bash("trap 'echo saved; exit' TERM; echo ready; sleep 60 & wait")))


def test_a_visitor_has_the_jobs_folder_environment_and_limits(runs):
    rank = Rank(Member("n0", (1,)), ("sh", "-c", f"{SEEN}; echo ready; sleep 60"), cpus=1, memory=256 << 20)
    job = runs.launch_until_ready(rank)
    assert Visitor.running(folder_of(runs, job), SEEN).rest()[Kind.OUTPUT].decode() + "ready\n" == runs.log(job)


def test_the_streams_are_kept_apart_and_out_of_the_jobs_log(run):
    visitor = Visitor.running(run, "cat; echo oops >&2; kill -INT $$")
    visitor.socket.sendall(frame(Kind.INPUT, b"\xff\0in") + frame(99, b"from a newer client") + frame(Kind.INPUT))
    answer = visitor.rest()
    assert (answer[Kind.OUTPUT], answer[Kind.ERRORS], answer[Kind.EXITED]) == (b"\xff\0in", b"oops\n", b"130")
    assert run.log.read_text() == "ready\n"


@pytest.mark.parametrize("ending", ["visitor goes", "job stops", "supervisor dies"])
def test_all_that_a_visitor_started_ends_with_the_visit(runs, run, ending):
    visitor = Visitor.running(run, "(setsid sleep 600 & echo $!); sleep 600")
    daemon = psutil.Process(int(visitor.first_output()))
    if ending == "visitor goes":
        visitor.socket.close()
        until(lambda: not is_running(daemon))
        assert runs.report(1) is None
        return
    runs.executor.stop(1, 1) if ending == "job stops" else runs.supervisor(1).kill()
    runs.wait(1)
    assert not is_running(daemon)
    assert visitor.rest() == {}
    with pytest.raises(OSError, match=r"No such file|refused"):
        door.connect(run)


def test_visitors_that_read_or_say_nothing_do_not_hold_up_a_stop(runs, run):
    with door.connect(run):
        deaf = Visitor.running(run, "yes")
        deaf.first_output()
        assert runs.stop(1).exit is Exit.SUCCESS
    deaf.socket.close()
    assert run.log.read_text() == "ready\nsaved\n"


@pytest.mark.parametrize(
    ("first", "cause"),
    [
        (frame(Kind.REQUEST, json.dumps({"version": 2}).encode()), "only version 1"),
        (frames.request("teleport"), "no such service"),
        (frames.request("exec", command="ls"), "nothing to run"),
        (frame(Kind.REQUEST, b"{"), "Expecting"),
        (b"GET / HTTP/1.1\r\n\r\n", "larger than"),
    ],
    ids=range(5),
)
def test_a_bad_request_is_refused_with_its_cause(run, first, cause):
    assert cause in Visitor(run, first).rest()[Kind.REFUSED].decode()
    assert Visitor.running(run, "true").rest()[Kind.EXITED] == b"0"
