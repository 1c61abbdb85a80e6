"""srun, inside a job: it has the agents start a step's tasks, passes on their streams and its signals, and waits."""

import math
import os
import signal
import stat
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Lock

from rota._executors.steps import patterns, srun_options
from rota._executors.steps.arguments import UsageError, appends, count, exported, seconds
from rota._executors.steps.layout import Layout, Share
from rota._executors.steps.plan import KILL_WAIT, Plan, changes, folder, repeats, slurm_variables, starting_environment
from rota._executors.steps.srun_options import Options
from rota._executors.steps.streams import in_background
from rota._executors.steps.wire import Message, Wire
from rota._supervisor.system.descriptors import write_all
from rota._supervisor.system.processes import shell_status

_FORWARDED = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT, signal.SIGUSR1, signal.SIGUSR2)
_ALWAYS_EXPORTED = ("SLURM", "ROTA_", "MASTER_", "TMPDIR")
_CHUNK = 1 << 16


def main(words: Sequence[str]) -> int:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    environment = starting_environment()
    try:
        options, command = srun_options.parse(words, environment)
        if "help" in options:
            print("Usage: srun [OPTIONS] COMMAND\nRota's srun heeds:", *sorted(f"--{n}" for n in srun_options.HEEDED))
            return 0
        return _Step(Plan.load(), options, environment).run(command)
    except UsageError as error:
        _say(f"error: {error}")
    except OSError as error:
        _say(f"error: {error.filename or 'A node of the job does not answer'}: {error.strerror or error}")
    return 1


class _Step:
    def __init__(self, plan: Plan, options: Options, environment: dict[str, str]) -> None:
        self._plan, self._options, self._environment = plan, options, environment
        self._limit = seconds(options.get("time", "0")) or math.inf
        self._patience = count(options.get("wait", "0"), least=0) or math.inf
        self._append = appends(options["open-mode"]) if "open-mode" in options else plan.append
        self._folder = Path.cwd() / options.get("chdir", "")
        output = _pattern(options.get("output", ""))
        self._outputs = [output, _pattern(options.get("error", output))]
        self._input = _pattern(options.get("input", "")) or (os.devnull if _has_no_input() else "")
        self._events: SimpleQueue[tuple[int, Message]] = SimpleQueue()
        self._fed: SimpleQueue[int] = SimpleQueue()
        self._wires: dict[int, Wire] = {}
        self._writing = Lock()
        self._end_at = math.inf  # when to send SIGTERM, or once that is done, SIGKILL
        self._terminated = False

    def run(self, command: list[str]) -> int:
        layout = Layout(self._plan, self._options, self._environment)
        number, shares = layout.take(lambda: _say("waiting for CPUs or GPUs that other steps hold; see --overlap"))
        variables = self._variables(number, shares)
        self._descriptors = self._open_outputs(self._environment | variables)
        changed, unset = changes(self._exported() | variables)
        order = {"command": command, "folder": str(self._folder), "changed": changed, "unset": unset}
        order |= {"outputs": self._outputs, "input": self._input, "workplace": str(folder().parents[1])}
        for share in shares:
            node = self._plan.nodes[share.rank]
            self._wires[share.rank] = Wire.dial(node.address, node.port, self._plan.key)
        for each in _FORWARDED:
            signal.signal(each, lambda each, _: self._events.put((-1, {"signal": each})))
        for at, share in enumerate(shares):
            tasks = self._tasks(at, share, int(variables["SLURM_NTASKS"]))
            unbuffered = "unbuffered" in self._options
            self._wires[share.rank].send(**order, tasks=tasks, append=self._append, unbuffered=unbuffered)
            in_background(self._listen, share.rank)
        if not self._input:
            in_background(self._pass_input)
        self._end_in(self._limit)
        return self._wait(len(shares))

    def _variables(self, number: int, shares: list[Share]) -> dict[str, str]:
        plan, options = self._plan, self._options
        counts = [len(share.tasks) for share in shares]
        values = {
            "STEP_ID STEPID": number,
            "NTASKS NPROCS STEP_NUM_TASKS": sum(counts),
            "NNODES STEP_NUM_NODES": len(shares),
            "TASKS_PER_NODE STEP_TASKS_PER_NODE": repeats(counts),
            "STEP_NODELIST": ",".join(plan.nodes[share.rank].host for share in shares),
            "LAUNCH_NODE_IPADDR SRUN_COMM_HOST": plan.own.address,
            "NTASKS_PER_NODE": options.get("ntasks-per-node"),
            "CPUS_PER_TASK": options.get("cpus-per-task"),
            "JOB_NAME": options.get("job-name"),
        }
        variables = slurm_variables(values)
        if self._environment.get("MASTER_ADDR") == plan.nodes[0].address:
            variables["MASTER_ADDR"] = plan.nodes[shares[0].rank].address
        return variables

    def _exported(self) -> dict[str, str]:
        everything, named = exported(self._options.get("export", "ALL"), self._environment)
        kept = (name for name in self._environment if everything or name.startswith(_ALWAYS_EXPORTED))
        return {name: self._environment[name] for name in kept} | named

    def _tasks(self, at: int, share: Share, total: int) -> list[Message]:
        common = {"SLURM_NODEID": str(at), "SLURM_GTIDS": ",".join(map(str, share.tasks))}
        if (held := {gpu for gpus in share.gpus for gpu in gpus}) or "SLURM_GPUS_ON_NODE" in self._environment:
            common["SLURM_GPUS_ON_NODE"] = str(len(held))
        return [
            {
                "id": task,
                "gpus": share.gpus[local],
                "label": f"{task:{len(str(total - 1))}}: " if "label" in self._options else "",
                "variables": common | {"SLURM_PROCID": str(task), "SLURM_LOCALID": str(local)},
            }
            for local, task in enumerate(share.tasks)
        ]

    def _open_outputs(self, variables: Mapping[str, str]) -> dict[int, int]:
        return {
            stream: patterns.open_output(self._folder / patterns.expand(pattern, variables), self._append)
            if pattern and not patterns.is_for_each_task(pattern)
            else stream
            for stream, pattern in enumerate(self._outputs, start=1)
        }

    def _listen(self, rank: int) -> None:
        while (message := self._wires[rank].receive()) and not {"done", "refused"} & message.keys():
            if "stream" in message:
                try:
                    with self._writing:
                        write_all(self._descriptors[message["stream"]], message["data"].encode("latin-1"))
                except OSError as error:  # as with `srun yes | head`
                    broken = isinstance(error, BrokenPipeError)
                    self._events.put((rank, {"signal": signal.SIGPIPE} if broken else {"unwritten": error.strerror}))
            elif "fed" in message:
                self._fed.put(rank)
            else:
                self._events.put((rank, message))
        self._wires.pop(rank).close()
        self._fed.put(rank)
        self._events.put((rank, message or {"refused": "the connection to it was lost"}))

    def _pass_input(self) -> None:
        """A piece at a time, so that a large input is never all in memory."""
        with suppress(OSError):
            while data := os.read(0, _CHUNK):
                waited_for = set(self._wires)
                self._tell_all(input=data.decode("latin-1"))
                while waited_for & set(self._wires):
                    waited_for.discard(self._fed.get())
        self._tell_all(input="")

    def _wait(self, nodes: int) -> int:
        """The highest status of any task, as in Slurm."""
        worst, complained = 0, False
        while nodes:
            if time.monotonic() >= self._end_at:
                self._tell_all(signal=signal.SIGKILL if self._terminated else signal.SIGTERM)
                self._end_at, self._terminated = time.monotonic() + KILL_WAIT, True
            try:
                rank, event = self._events.get(timeout=max(0, min(self._end_at - time.monotonic(), 1)))
            except Empty:
                continue
            if "signal" in event:
                self._tell_all(**event)
            elif "exited" in event:
                worst = max(worst, self._note_exit(rank, event))
            elif "unwritten" in event:
                if not complained:
                    _say(f"error: some output could not be written: {event['unwritten']}")
                complained = True
            else:
                nodes -= 1
                if "refused" in event:
                    _say(f"error: {self._plan.nodes[rank].name}: {event['refused']}")
                    worst = max(worst, 1)
                    self._end_in(0)
        return worst

    def _note_exit(self, rank: int, event: Message) -> int:
        status: int = event["status"]
        if status and "quiet" not in self._options:
            what = event.get("why") or (f"Exited with exit code {status}" if status > 0 else signal.strsignal(-status))
            _say(f"error: {self._plan.nodes[rank].name}: task {event['exited']}: {what}")
        self._end_in(0 if status and self._options.get("kill-on-bad-exit", "0") != "0" else self._patience)
        return shell_status(status)

    def _end_in(self, wait: float) -> None:
        if not self._terminated:
            self._end_at = min(self._end_at, time.monotonic() + wait)

    def _tell_all(self, **message: object) -> None:
        for wire in list(self._wires.values()):
            wire.send(**message)


def _pattern(text: str) -> str:
    """Empty for srun's own stream."""
    if text.isdigit():
        raise UsageError("Rota's srun cannot single out one task's stream. Give each a file, with %t in its name.")
    return {"all": "", "none": os.devnull}.get(text.lower(), text)


def _has_no_input() -> bool:
    with suppress(OSError):
        return stat.S_ISCHR(os.fstat(0).st_mode)
    return True


def _say(text: str) -> None:
    with suppress(OSError):
        write_all(2, os.fsencode(f"srun: {text}\n"))
