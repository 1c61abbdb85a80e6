"""An agent's share of one step: it starts the tasks, and does as their srun says until they end or it goes."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from pathlib import Path
from queue import SimpleQueue

from rota._executors.steps import patterns
from rota._executors.steps.family import Family, status_of
from rota._executors.steps.plan import folder
from rota._executors.steps.streams import Pump, Sink, by_lines, in_background, to_file, to_log
from rota._executors.steps.wire import Message, Wire
from rota._supervisor.system.descriptors import write_all

_LOOK = 0.05  # seconds
_NOT_FOUND = 2  # Slurm's status for a task that cannot be started is the errno


class Tasks:
    def __init__(self, wire: Wire, order: Message, environment: Mapping[str, str]) -> None:
        self.family = Family()
        self._wire, self._order = wire, order
        self._environment = _as_at_srun(environment, order)
        self._devices = environment.get("CUDA_VISIBLE_DEVICES", "").split(",")
        self._pump = Pump()
        self._files: dict[Path, int] = {}
        self._inputs: list[int] = []
        self._input: SimpleQueue[bytes] = SimpleQueue()
        self._waiters: list[threading.Thread] = []
        self._signalled = False

    def start(self) -> None:
        for task in self._order["tasks"]:
            try:
                self._waiters.append(in_background(self._await, task["id"], self._start(task)))
            except OSError as error:
                why = f"{error.filename or self._order['command'][0]}: {error.strerror}"
                self._wire.send(exited=task["id"], status=error.errno or _NOT_FOUND, why=why)
        self._pump.start()

    def see_through(self) -> None:
        obeying = in_background(self._obey)
        in_background(self._feed)
        for waiter in self._waiters:
            waiter.join()
        while self._signalled and self.family.is_winding_down():
            time.sleep(_LOOK)
        self.family.end()
        self._input.put(b"")
        self._pump.finish()
        for descriptor in self._files.values():
            os.close(descriptor)
        self._wire.send(done=True)
        obeying.join()  # to hang up on unread input would discard output that is still on its way

    def _start(self, task: Message) -> int:
        order, devices = self._order, [self._devices[gpu] for gpu in task["gpus"]]
        variables = {**self._environment, **task["variables"], "CUDA_VISIBLE_DEVICES": ",".join(devices)}
        with ExitStack() as ours:
            streams = []
            for stream in range(3):
                if stream == 0:
                    streams.append(self._stdin(variables))
                elif stream == 2 and order["outputs"][0] == order["outputs"][1] != "":
                    streams.append(os.dup(streams[1]))
                else:
                    lined = by_lines(self._sink(stream, variables), task["label"].encode(), order["unbuffered"])
                    streams.append(self._pump.pipe_to(lined))
                ours.callback(os.close, streams[-1])
            return self.family.start(order["command"], order["folder"], variables, streams)

    def _stdin(self, variables: Mapping[str, str]) -> int:
        if pattern := self._order["input"]:
            return os.open(Path(self._order["folder"], patterns.expand(pattern, variables)), os.O_RDONLY)
        source, sink = os.pipe()
        self._inputs.append(sink)
        return source

    def _sink(self, stream: int, variables: Mapping[str, str]) -> Sink:
        """A file that several nodes would write is left to srun, as appends over NFS can overwrite each other."""
        pattern = self._order["outputs"][stream - 1]
        if patterns.is_for_each_task(pattern):
            path = Path(self._order["folder"], patterns.expand(pattern, variables))
            if path not in self._files:
                self._files[path] = patterns.open_output(path, self._order["append"])
            return to_file(self._files[path])

        def to_srun(data: bytes) -> None:
            if pattern and pattern != os.devnull:
                to_log(data)
            self._wire.send(stream=stream, data=data.decode("latin-1"))

        return to_srun

    def _await(self, task: int, pid: int) -> None:
        status = status_of(pid)
        self._signalled |= status < 0
        self._wire.send(exited=task, status=status)

    def _obey(self) -> None:
        while message := self._wire.receive():
            if "signal" in message:
                self.family.signal(message["signal"])
            else:
                self._input.put(message["input"].encode("latin-1"))
        self.family.signal(signal.SIGKILL)

    def _feed(self) -> None:
        while data := self._input.get():
            for descriptor in self._inputs:
                with suppress(OSError):
                    write_all(descriptor, data)
            self._wire.send(fed=True)
        for descriptor in self._inputs:
            os.close(descriptor)


def _as_at_srun(environment: Mapping[str, str], order: Message) -> dict[str, str]:
    """Only what the script changed is sent, so this node keeps its own rank, folders and secrets."""
    theirs, ours = order["workplace"], str(folder().parents[1])
    kept = {name: value for name, value in environment.items() if name not in order["unset"]}
    return kept | {name: value.replace(theirs, ours) for name, value in order["changed"].items()}
