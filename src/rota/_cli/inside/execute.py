"""`rota exec`: a command inside a running job."""

import os
import signal
import sys
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, TextIO

import typer

from rota._api.records import Job, rank_choice
from rota._cli.common import JobId, connect, id_of
from rota._cli.inside.shell import require_terminal
from rota._cli.options import number
from rota._cli.signals import Left, leaving_on_signals
from rota._cli.terminal import complain, discard_output, note
from rota._errors import InputError, RotaError, suggest

if TYPE_CHECKING:
    from rota._client.client import Client

_CHUNK = 1 << 16
_CLOSED_PIPE = 128 + signal.SIGPIPE
_LONGEST_LINE = 1 << 20  # bytes; a longer one is broken, so that output with no line ends cannot fill the memory


def execute(
    name: JobId,
    command: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", hidden=True)] = None,
    rank: Annotated[int | None, number("Which of the job's nodes, from 0. Default: 0.")] = None,
    node: Annotated[str | None, typer.Option(metavar="NAME", help="The node, by name.")] = None,
    everywhere: Annotated[bool, typer.Option("--all", help="Every node at once, with its name on each line.")] = False,
    terminal: Annotated[bool, typer.Option("--terminal", "-t", help="Give it a terminal, as a shell needs.")] = False,
) -> None:
    """Run a command inside one of your running jobs, and exit as it did."""
    if not command:
        raise InputError(f"There is nothing to run. Write the command last, like: rota exec {name} -- nvidia-smi")
    if (rank is not None) + (node is not None) + everywhere > 1:
        raise InputError("Give only one of --rank, --node and --all.")
    if terminal and everywhere:
        raise InputError("A terminal is on one node, so --terminal cannot go with --all.")
    if terminal:
        require_terminal("rota exec -t", f"rota exec {name} -- COMMAND")
    if signal.getsignal(signal.SIGINT) != signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # the command ends when its connection does
    with connect() as client:
        job = client.job(job_id := id_of(client, name))
        nodes = _nodes_of(job)
        if everywhere:
            status = _run_everywhere(client, job_id, nodes, command)
        elif terminal:
            status = _run_on_terminal(job, _choose_rank(job_id, nodes, rank or 0, node), command)
        else:
            status = _run_on_one(client, job_id, _choose_rank(job_id, nodes, rank or 0, node), command)
    if status == _CLOSED_PIPE:
        discard_output(sys.stdout)
    raise typer.Exit(status)


def _run_on_one(client: "Client", job_id: int, rank: int, command: Sequence[str]) -> int:
    stdout, stderr = partial(_write, sys.stdout), partial(_write, sys.stderr)
    try:
        return client.exec(job_id, command, rank=rank, stdin=_input(), stdout=stdout, stderr=stderr)
    except BrokenPipeError:
        return _CLOSED_PIPE


def _run_on_terminal(job: Job, rank: int, command: Sequence[str]) -> int:
    from rota._cli.inside.console import Console

    try:
        with leaving_on_signals():
            status = Console(job, rank, command).run()
    except Left as left:
        return left.status
    if status is None:
        raise RotaError(f"Job {job.id} ended before the command could start.")
    return status


def _nodes_of(job: Job) -> list[str | None]:
    if not job.attempts or job.attempts[-1].ended_at is not None:
        raise InputError(f"Job {job.id} is not running: it is {job.state}.")
    return [rank.node for rank in job.attempts[-1].ranks]


def _choose_rank(job_id: int, nodes: Sequence[str | None], rank: int, node: str | None) -> int:
    if node is not None:
        if node not in nodes:
            raise InputError(f"--node: job {job_id} is not on '{node}'. {suggest(node, filter(None, nodes))}")
        return nodes.index(node)
    if not 0 <= rank < len(nodes):
        raise InputError(f"--rank: job {job_id} has no rank {rank}. {rank_choice(len(nodes))}")
    return rank


def _input() -> Iterator[bytes]:
    """Unbuffered, as a thread that waits inside sys.stdin would abort Python's exit."""
    while sys.stdin and (chunk := os.read(sys.stdin.fileno(), _CHUNK)):
        yield chunk


def _write(stream: TextIO, data: bytes) -> None:
    stream.buffer.write(data)
    stream.buffer.flush()


def _run_everywhere(client: "Client", job_id: int, nodes: Sequence[str | None], command: Sequence[str]) -> int:
    """Returns the status of the lowest rank that failed."""
    ranks_on = Counter(nodes)
    statuses = [1] * len(nodes)
    printing = threading.Lock()

    def run(rank: int, label: str) -> None:
        stdout, stderr = _Lines(sys.stdout, label, printing), _Lines(sys.stderr, label, printing)
        try:
            try:
                statuses[rank] = client.exec(job_id, command, rank=rank, stdout=stdout.add, stderr=stderr.add)
            finally:
                stdout.finish()
                stderr.finish()
        except BrokenPipeError:
            statuses[rank] = _CLOSED_PIPE
        except (RotaError, OSError) as error:
            with printing:
                complain(f"{label}: {error}")
        else:
            if statuses[rank]:
                with printing:
                    note(f"The command on {label} exited with status {statuses[rank]}.")

    labels = [node if node and ranks_on[node] == 1 else f"{node or 'lost'}/{rank}" for rank, node in enumerate(nodes)]
    threads = [threading.Thread(target=run, args=each, daemon=True) for each in enumerate(labels)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    return next((status for status in statuses if status), 0)


class _Lines:
    """Prints one node's stream in whole lines, each after its label."""

    def __init__(self, stream: TextIO, label: str, printing: threading.Lock) -> None:
        self._stream = stream
        self._prefix = f"{label}: ".encode()
        self._printing = printing
        self._unfinished = b""

    def add(self, data: bytes) -> None:
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        with self._printing:
            _write(self._stream, b"".join(self._prefix + line + b"\n" for line in lines))
        if len(self._unfinished) > _LONGEST_LINE:
            self.finish()

    def finish(self) -> None:
        if self._unfinished:
            self.add(b"\n")
