"""A warm process that forks supervisors, so that no launch pays for starting Python. It uses an idle one if it can.

Each line of its input is JSON: a `gang`, which is a list of RunSpec, and whether it is `held`. Each line of its
output answers one: null, or the rank that could not be prepared and why. It exits when its input closes.
"""

import gc
import json
import os
import signal
import sys
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from rota._supervisor.gate import Gate
from rota._supervisor.idlers import Idlers
from rota._supervisor.records import RunFolder, RunSpec
from rota._supervisor.supervisor import Supervisor
from rota._supervisor.system import cgroups, reaping
from rota._supervisor.system.descriptors import close_all_but

_READY = b"ready"
_SHORT_RUN = 5.0  # seconds; after a longer one, saving a fork is worth nothing


@dataclass(frozen=True)
class _Order:
    """All that a supervisor is told."""

    spec: RunSpec
    parents: cgroups.Parents
    held: bool

    def to_bytes(self) -> bytes:
        parents = {
            name: each if isinstance(each, str) else [str(each.path), each.unified]
            for name, each in self.parents.items()
        }
        return json.dumps([vars(self.spec), parents, self.held]).encode()

    @classmethod
    def from_bytes(cls, data: bytes) -> "_Order":
        fields, plain, held = json.loads(data)
        parents = {
            name: each if isinstance(each, str) else cgroups.Parent(Path(each[0]), each[1])
            for name, each in plain.items()
        }
        return cls(RunSpec(**fields), parents, held)


def main() -> None:
    server, idlers = os.getppid(), Idlers()
    _reset_signals()
    gc.freeze()  # so that collections in the supervisors leave shared pages shared
    for line in sys.stdin.buffer:
        if not line.endswith(b"\n"):  # the server died while asking
            return
        request = json.loads(line)
        refusal = _launch_gang([RunSpec(**fields) for fields in request["gang"]], server, request["held"], idlers)
        with suppress(BrokenPipeError):
            os.write(1, json.dumps(refusal).encode() + b"\n")


def _reset_signals() -> None:
    """Keep from jobs whatever the server ignored or blocked, as under nohup."""
    signal.pthread_sigmask(signal.SIG_SETMASK, ())
    for number in signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP, signal.SIGPIPE, signal.SIGXFSZ}:
        signal.signal(number, signal.SIG_DFL)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)  # supervisors report on disk; leave no zombies


def _launch_gang(gang: list[RunSpec], server: int, held: bool, idlers: Idlers) -> tuple[int, str] | None:
    """Prepare every rank, then let all go with one write. If that never comes, none of them runs."""
    wanted = {"cpu": any(spec.cpus for spec in gang), "memory": any(spec.memory for spec in gang)}
    parents = {name: cgroups.find_parent(name, server) for name, is_wanted in wanted.items() if is_wanted}
    cue, opener = os.pipe()
    try:
        for rank, spec in enumerate(gang):
            try:
                answer = idlers.give((order := _Order(spec, parents, held)).to_bytes(), cue)
                if answer is None:
                    answer = _fork_supervisor(order, cue, idlers)
            except OSError as error:
                return rank, str(error)
            if answer != _READY:
                return rank, os.fsdecode(answer) or "its supervisor died"
        os.write(opener, bytes(len(gang)))
        return None
    finally:
        os.close(cue)
        os.close(opener)


def _fork_supervisor(order: _Order, cue: int, idlers: Idlers) -> bytes:
    """Returns _READY once the new supervisor waits for its cue, or else what went wrong."""
    source, sink = os.pipe()
    with os.fdopen(source, "rb") as answer:
        try:
            if os.fork() == 0:
                _live_as_supervisor(order, cue, sink, idlers)
        finally:
            os.close(sink)
        return answer.read()


def _live_as_supervisor(order: _Order, cue: int, answer: int, idlers: Idlers) -> NoReturn:
    try:
        os.setsid()
        _let_go_of_all_but(cue, answer, idlers.descriptor)
        while True:
            began = time.monotonic()
            _supervise(order, cue, answer)
            if time.monotonic() - began > _SHORT_RUN:
                break
            reaping.stand_down(b"rota-idle")
            _let_go_of_all_but(idlers.descriptor)
            if (given := idlers.wait_for_order()) is None:
                break
            data, cue, answer = given
            order = _Order.from_bytes(data)
    except Exception as error:
        sys.excepthook(type(error), error, error.__traceback__)
    finally:
        os._exit(0)  # never return into the launcher's loop


def _let_go_of_all_but(*kept: int) -> None:
    nothing = os.open(os.devnull, os.O_RDWR)
    for standard in range(3):
        os.dup2(nothing, standard)
    close_all_but(*kept)


def _supervise(order: _Order, cue: int, answer: int) -> None:
    gate = Gate(RunFolder(Path(order.spec.folder)))
    try:
        latch = gate.shut() if order.held else None
        supervisor = Supervisor(order.spec, order.parents)
    except OSError as error:
        os.write(answer, os.fsencode(str(error)))
        raise
    with suppress(BrokenPipeError):
        os.write(answer, _READY)
    os.close(answer)
    if not os.read(cue, 1):
        supervisor.abandon()
    elif latch is None:
        supervisor.run()
    elif supervisor.get_ready():
        if gate.wait(latch, supervisor.lease):
            supervisor.run()
        else:
            supervisor.abandon()
