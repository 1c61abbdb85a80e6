import pwd
import socket

import psutil
import pytest

from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import NUMBER, Kind, frame
from tests.support.echoing import free_port
from tests.support.runs import bash, until
from tests.support.supervising import AS_NOBODY, Visitor, folder_of, needs_accounts


def attach(runs, job, **details):
    folder = folder_of(runs, job)
    until((folder.path / "terminal").exists)
    return Visitor(folder, frames.request("attach", **details))


def until_exit(visitor):
    content_by_kind = {}
    with visitor.socket:
        while Kind.EXITED not in content_by_kind:
            kind, content = visitor.next()
            content_by_kind[kind] = content_by_kind.get(kind, b"") + content
    return content_by_kind


def on_terminal(runs, script, **options):
    return runs.launch(bash(script), terminal=True, detached_limit=600, **options)


@needs_accounts
def test_the_terminal_belongs_to_the_jobs_account(runs):
    job = on_terminal(runs, "id -un; stat -c '%U %a' $(tty)", **AS_NOBODY)
    answer = until_exit(attach(runs, job))
    assert (answer[Kind.OUTPUT], answer[Kind.EXITED]) == (b"nobody\r\nnobody 600\r\n", b"0")


def test_a_visitor_that_reads_nothing_does_not_hold_up_a_stop(runs):
    job = on_terminal(runs, "yes", grace=2)
    with attach(runs, job).socket:
        runs.wait_for_output(job, "y\r\n")
        assert runs.stop(job).exit_code in (143, 137)  # the latter if a busy machine misses the end of the grace


def test_with_nobody_attached_a_stop_waits_only_for_programs_that_handle_it(runs):
    saver = "perl -e '$SIG{TERM} = sub { sleep 1; print qq(saved\\n); exit }; print qq(ready\\n); sleep 600'"
    job = on_terminal(runs, f"trap : TERM; {saver}; read")
    with attach(runs, job).socket:
        runs.wait_for_output(job, "ready")
    assert not runs.stop(job).killed_after_grace
    assert "saved" in runs.log(job)


def test_a_visitor_who_reconnects_does_not_take_the_terminal_from_a_later_one(runs):
    job = on_terminal(runs, "read")
    first = attach(runs, job, visitor="first")
    assert first.next() == (Kind.ACCEPTED, b"0")
    second = attach(runs, job, visitor="second")
    assert b"somewhere else" in first.rest()[Kind.REFUSED]
    assert b"somewhere else" in attach(runs, job, visitor="first", seen=0).rest()[Kind.REFUSED]
    second.socket.sendall(frame(Kind.INPUT, b"\r"))
    assert until_exit(second)[Kind.EXITED] == b"0"


@needs_accounts
def test_a_port_is_reached_as_the_jobs_account_and_only_if_it_is_the_jobs(runs):
    port = free_port()
    serve = f"$s = IO::Socket::INET->new(Listen => 1, LocalAddr => '127.0.0.1:{port}'); $| = 1; print qq(ready\\n);"
    command = ("perl", "-MIO::Socket::INET", "-e", serve + "$c = $s->accept; print $c 'hello'; sleep 60")
    job = runs.launch_until_ready(command, **AS_NOBODY)

    def first_answer(port):
        visitor = Visitor(folder_of(runs, job), frames.request("forward", port=port))
        with visitor.socket:
            assert visitor.next() == (Kind.ACCEPTED, b"")
            visitor.socket.sendall(frame(Kind.OPEN, NUMBER.pack(7)))
            uids = {uid for child in runs.supervisor(job).children() for uid in uids_of(child)}
            return visitor.next(), uids

    assert first_answer(port) == ((Kind.DATA, NUMBER.pack(7) + b"hello"), {pwd.getpwnam("nobody").pw_uid})
    with socket.create_server(("127.0.0.1", 0)) as roots:
        (kind, why), _ = first_answer(roots.getsockname()[1])
    runs.stop(job)
    assert (kind, why.endswith(b"is not part of the job.")) == (Kind.RESET, True)


def uids_of(process):
    try:
        return process.uids()
    except psutil.NoSuchProcess:
        return ()


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        (frames.request("attach"), "no terminal"),
        (frames.request("forward", port="80"), "`port` must be"),
        (frames.request("terminal", command=["sh"], rows=-1), "`rows` and `columns`"),
    ],
    ids=range(3),
)
def test_a_bad_request_is_refused_with_its_cause(runs, request_, cause):
    job = runs.launch_until_ready(bash("echo ready; sleep 60"))
    assert cause in Visitor(folder_of(runs, job), request_).rest()[Kind.REFUSED].decode()
