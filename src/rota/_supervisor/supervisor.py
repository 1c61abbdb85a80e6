"""The life of one run: prepare, wait for the rest of the gang, run, stop if told, clear up, record."""

import ctypes
import os
import select
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rota._supervisor import cgroups, control, processes, signalling
from rota._supervisor.command import HeldCommand
from rota._supervisor.log import Log
from rota._supervisor.processes import Process, ProcessTable
from rota._supervisor.records import End, RunFolder, RunSpec, Start, StopCause

_PR_SET_NAME = 15
_PR_SET_CHILD_SUBREAPER = 36
_prctl = ctypes.CDLL(None, use_errno=True).prctl

_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_HEARTBEAT = 60.0  # seconds; how closely the end of a run lost to a reboot is known
_RECHECK = 0.05  # seconds between looks at processes that may not be children, whose end raises no SIGCHLD


class Supervisor:
    def __init__(self, spec: RunSpec, parents: cgroups.Parents) -> None:
        """Do all that can fail through the node's fault, short of running the command."""
        self._spec = spec
        self._folder = RunFolder(Path(spec.folder))
        self._status: int | None = None
        self._exited_at = 0.0
        self._stop_cause: StopCause | None = None
        self._killed_after_grace = False
        self._handles_by_signalled: dict[Process, bool] = {}

        _adopt_orphans()
        self._log = Log(self._folder.log, spec.log_limit)
        os.dup2(self._log.file, 2)  # the only place where a crash of the supervisor could be read
        self._command = HeldCommand(spec, self._log.sink)
        self._signals = _signals_as_pipe()
        self._control = control.listen(self._folder)
        self._poll = select.poll()
        for descriptor in (self._log.source, self._signals, self._control):
            self._poll.register(descriptor, select.POLLIN)

        main = processes.find(self._command.pid)
        if main is None:
            raise ChildProcessError("the job's process was killed before it could start")
        requests = {"cpu": spec.cpus, "memory": spec.memory}
        self._confinement = cgroups.confine(main.pid, f"rota-{main.pid}-{main.start_ticks}", requests, parents)
        try:
            self._folder.write_start(self._start_record(main))
        except OSError:
            self._command.abandon()
            cgroups.remove(self._confinement.groups)
            raise

    def run(self) -> None:
        self._command.release()
        self._folder.sync()
        self._stop_cause = self._wait_for_exit_or_stop()
        if self._stop_cause is StopCause.NODE_DOWN:
            pass  # nothing on a failed node is given time
        elif self._stop_cause:
            self._stop()
        elif self._status != 0:
            self._stop_peers()
        self._kill_what_is_left()
        self._log.finish()
        self._record_end()

    def abandon(self) -> None:
        """Another rank could not be prepared, so this one never runs."""
        self._command.abandon()
        self._record_end()

    def _wait_for_exit_or_stop(self) -> StopCause | None:
        next_heartbeat = time.monotonic() + _HEARTBEAT
        self._reap()
        while self._status is None:
            cause = self._wait(next_heartbeat - time.monotonic())
            # An order that finds the job ended comes too late. A shutdown, though, may be what ended it.
            if cause and (self._status is None or (cause is StopCause.INTERRUPTED and self._status != 0)):
                return cause
            if time.monotonic() >= next_heartbeat:
                self._folder.note_alive()
                next_heartbeat = time.monotonic() + _HEARTBEAT
        return None

    def _stop(self) -> None:
        """Signal the job, and wait out the grace period for it and for whatever handles the signal."""
        deadline = time.monotonic() + self._spec.grace
        table = ProcessTable()
        with suppress(OSError):
            self._folder.stop_mark.touch(0o600)
        self._signal(table, (child for child in table.children(os.getpid()) if child.pid == self._command.pid))
        if self._stop_cause is StopCause.INTERRUPTED and not self._spec.replaceable:
            self._stop_peers()

        while self._status is None and time.monotonic() < deadline:
            if self._node_fails_within(deadline - time.monotonic()):
                return
        if self._status == -self._spec.stop_signal:
            # It may be a wrapper, such as make, that handled the signal without passing it all the way down.
            table = ProcessTable()
            self._signal(table, set(table.children(os.getpid())) - self._handles_by_signalled.keys())
        while self._is_winding_down() and time.monotonic() < deadline:
            if self._node_fails_within(min(_RECHECK, deadline - time.monotonic())):
                return
        self._killed_after_grace = self._is_winding_down()

    def _node_fails_within(self, timeout: float) -> bool:
        if self._wait(timeout) is StopCause.NODE_DOWN:
            self._stop_cause = StopCause.NODE_DOWN
        return self._stop_cause is StopCause.NODE_DOWN

    def _signal(self, table: ProcessTable, roots: Iterable[Process]) -> None:
        for process, handles in signalling.recipients(table, roots, self._spec.stop_signal).items():
            if process not in self._handles_by_signalled:  # to many programs a second signal means "now"
                self._handles_by_signalled[process] = handles
                process.send(self._spec.stop_signal)

    def _is_winding_down(self) -> bool:
        handlers = (process for process, handles in self._handles_by_signalled.items() if handles)
        return self._status is None or any(process.is_alive() for process in handlers)

    def _stop_peers(self) -> None:
        """Done from here so that a broken gang frees its GPUs even while the server is away."""
        for peer in self._folder.peers():
            with suppress(OSError):
                if (descriptor := control.connect(peer)) is not None:
                    control.send(descriptor, StopCause.PEER_FAILED)
                    os.close(descriptor)

    def _kill_what_is_left(self) -> None:
        # Every orphan becomes a child, so having no child proves that no descendant is left.
        while self._reap():
            for process in ProcessTable().descendants([os.getpid()]):
                process.send(signal.SIGKILL)
            self._wait(_RECHECK)

    def _wait(self, timeout: float) -> StopCause | None:
        """Serve the log and reap children once anything happens. Returns any new cause to stop."""
        ready = {descriptor for descriptor, _ in self._poll.poll(1000 * min(max(timeout, 0), _HEARTBEAT))}
        if self._log.source in ready:
            self._log.copy()
        cause = control.receive(self._control) if self._control in ready else None
        if self._signals in ready and not set(os.read(self._signals, 4096)).isdisjoint(_INTERRUPTS):
            cause = cause or StopCause.INTERRUPTED
        self._reap()
        return cause

    def _reap(self) -> bool:
        """Collect the children that have exited. True if others remain."""
        while True:
            try:
                pid, wait_status = os.waitpid(-1, os.WNOHANG)
            except ChildProcessError:
                return False
            if pid == 0:
                return True
            if pid == self._command.pid and self._status is None:
                self._status, self._exited_at = os.waitstatus_to_exitcode(wait_status), time.time()

    def _start_record(self, main: Process) -> Start:
        return Start(
            node=self._spec.node,
            rendezvous=self._spec.rendezvous,
            boot_id=processes.boot_id(),
            pid=main.pid,
            start_ticks=main.start_ticks,
            cgroups=[str(group) for group in self._confinement.groups],
            cpus=self._confinement.limits.get("cpu", 0),
            memory=self._confinement.limits.get("memory", 0),
            why_not_limited=self._confinement.why_not,
            replaceable=self._spec.replaceable,
            restarts=self._spec.restarts,
        )

    def _record_end(self) -> None:
        end = End(
            at=time.time(),
            exited_at=self._exited_at,
            status=self._status,
            stop_cause=self._stop_cause,
            killed_after_grace=self._killed_after_grace,
            out_of_memory=self._confinement.ran_out_of_memory(),
            declared_finished=self._folder.finished_mark.exists(),
        )
        cgroups.remove(self._confinement.groups)
        self._folder.write_end(end)
        os.close(self._control)  # this is what tells the executor
        self._folder.sync()


def _adopt_orphans() -> None:
    """Become the parent of every process that the job abandons, however it detaches itself."""
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # the launcher ignores it, which discards exit statuses
    _prctl(_PR_SET_NAME, b"rota-supervisor", 0, 0, 0)
    if _prctl(_PR_SET_CHILD_SUBREAPER, ctypes.c_ulong(1), 0, 0, 0):
        raise OSError(ctypes.get_errno(), "the system does not let a supervisor adopt orphans")


def _signals_as_pipe() -> int:
    """A descriptor from which the number of each signal that matters can be read."""
    source, sink = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    signal.set_wakeup_fd(sink, warn_on_full_buffer=False)
    for number in (signal.SIGCHLD, *_INTERRUPTS):
        signal.signal(number, lambda *_: None)
    return source
