"""The life of one run: prepare, wait for the rest of the gang, run, stop if told, clear up, record."""

import math
import os
import resource
import select
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path

from rota._supervisor import children, clearing, control, instance, requeue
from rota._supervisor.code.preparation import Preparation
from rota._supervisor.command import HeldCommand, Surroundings
from rota._supervisor.inside.door import Door
from rota._supervisor.inside.relay import serve_visitor
from rota._supervisor.inside.terminal_holder import hold_terminal
from rota._supervisor.lease import Lease
from rota._supervisor.monitoring import checkpoints, stacks
from rota._supervisor.monitoring.log import Log
from rota._supervisor.monitoring.pulse import PulseTaker, look_interval
from rota._supervisor.records import FOLDER_VARIABLE, KILL_WAIT, End, RunFolder, RunSpec, Start, StopCause
from rota._supervisor.system import accounts, cgroups, processes, reaping, signalling
from rota._supervisor.system.processes import Process, ProcessTable, shell_status
from rota._supervisor.workplace import Workplace

_INTERRUPTS = (signal.SIGHUP, signal.SIGINT, signal.SIGTERM)
_GRACELESS = (StopCause.NODE_DOWN, StopCause.LEASE, StopCause.INSTANCE_GONE)  # the job may be about to start elsewhere
_HEARTBEAT = 60.0  # seconds; how closely the end of a run lost to a reboot is known
_PEERS_LAG = 30.0  # seconds; a peer's script may have begun later, and must time out before the wait for it does
_RECHECK = 0.05  # seconds between looks at processes that may not be children, whose end raises no SIGCHLD


class Supervisor:
    def __init__(self, spec: RunSpec, parents: cgroups.Parents) -> None:
        """Do all that is quick and can fail through the node's fault."""
        self._spec = spec
        self._folder = RunFolder(Path(spec.folder))
        self._workplace = Workplace(Path(spec.workplace))
        self.lease = Lease(spec.lease_file)
        self._pulse = PulseTaker(self._folder.pulse, self._workplace, spec.stall_timeout)
        self._began_at = time.time()
        self._status: int | None = None
        self._exited_at = 0.0
        self._stop_cause: StopCause | None = None
        self._killed_after_grace = False
        self._handles_by_signalled: dict[Process, bool] = {}
        self._script: int | None = None  # the process of `before`, once started
        self._script_status: int | None = None
        self._node_fault = ""
        self._instance_tried = False
        self._asked_requeue = False
        self._kill_at = math.inf
        account = accounts.find(spec.account) if spec.account else None

        reaping.adopt_orphans(b"rota-supervisor")
        why_not_locked = _allow_locked_memory()
        self._log = Log(self._folder.log, spec.log_limit, spec.masked)
        os.dup2(self._log.file, 2)  # the only place where a crash of the supervisor could be read
        self._code = Preparation(spec, account) if spec.code else None
        starter = hold_terminal if spec.terminal else None
        self._command = HeldCommand(Surroundings(spec, account), self._log.sink, starter)
        self._signals = reaping.signals_as_pipe([signal.SIGCHLD, *_INTERRUPTS])
        self._control = control.listen(self._folder)
        self._poll = select.poll()
        for descriptor in (self._log.source, self._signals, self._control):
            self._poll.register(descriptor, select.POLLIN)

        main = processes.find(self._command.pid)
        if main is None:
            raise ChildProcessError("the job's process was killed before it could start")
        self._main, self._confinement = main, _confine(main, spec, parents)
        if why_not_locked:
            self._confinement.note_lack(why_not_locked)
        self._start = _start_record(main, spec, self._confinement)
        try:
            surroundings = self._surroundings = Surroundings(spec, account, self._confinement.groups)
            self._door = Door(self._folder, partial(serve_visitor, surroundings=surroundings))
            self._workplace.create(account)
            self._workplace.copy_peers(Path(spec.peers_file))
            self._requeue = requeue.listen(self._workplace, account, allowed=spec.resumable)
            self._poll.register(self._requeue, select.POLLIN)
            self._folder.write_start(self._start)
        except OSError:
            self._command.abandon()
            self._workplace.remove()
            cgroups.remove(self._confinement.groups)
            raise

    def get_ready(self) -> bool:
        """Do what may be slow, once. If the command is not to run, this ends the run and says False."""
        if self._spec.instance_program and not self._instance_tried:
            self._make_instance()
        if self._spec.before and self._script is None and not (self._node_fault or self._stop_cause):
            self._run_before()
        if self._code and self._code.pid is None and not (self._node_fault or self._stop_cause):
            self._see_to_code(self._code)
        if self.lease.has_run_out():
            self._stop_cause = StopCause.LEASE
        if not (self._node_fault or self._stop_cause):
            return True
        if self._node_fault:
            self._folder.add_to_log(f"Node {self._spec.node} could not start it: {self._node_fault}.")
        if self._node_fault or not self._spec.replaceable:
            self._stop_peers()
        self.abandon()
        return False

    def run(self) -> None:
        if not self.get_ready():
            return
        self._pulse.begin()
        self._command.release()
        self._poll.register(self._door.descriptor, select.POLLIN)
        self._folder.sync()
        self._stop_cause = self._wait_for_exit_or_stop()
        if not self._stop_cause and self._heed_requeue():  # it asked, and then ended
            self._stop_cause = StopCause.REQUEUE
        if self._stop_cause is StopCause.STALLED:
            self._save_stacks()
        if self._stop_cause and self._stop_cause not in _GRACELESS:
            self._stop()
        elif not self._stop_cause and self._status != 0:
            self._stop_peers()
        self._poll.unregister(self._door.descriptor)
        self._finish()

    def abandon(self) -> None:
        """This rank or another could not be prepared, so the command never runs."""
        self._command.abandon()
        self._finish()

    def _make_instance(self) -> None:
        self._instance_tried = True
        made = instance.make(self._spec, self._folder)
        self._node_fault, self._spec = made.fault, self._spec.on_instance(made.uuid)
        if made.denied_devices:
            cgroups.deny_devices(self._main.pid, _group_of(self._main), made.denied_devices, self._confinement)
        if made.why_not_denied:
            self._confinement.note_lack(f"Nothing keeps it off its GPU's other instances: {made.why_not_denied}.")
        self._start = _start_record(self._main, self._spec, self._confinement)
        with suppress(OSError):
            self._folder.write_start(self._start)
        self._stop_cause = self._wait(0)

    def _run_before(self) -> None:
        timeout = self._spec.before_timeout
        try:
            variables = self._spec.facts | {FOLDER_VARIABLE: self._spec.folder}
            self._script = children.start_script(self._spec.before, variables, self._folder.scripts_log)
            self._wait_until(lambda: self._script_status is not None, timeout)
            if not self._stop_cause:
                self._node_fault = children.failure("before", self._script_status, timeout)
            if not (self._stop_cause or self._node_fault):
                self._folder.ready_mark.touch(0o600)
                self._wait_until(lambda: not any(map(_is_getting_ready, self._folder.peers())), timeout + _PEERS_LAG)
        except OSError as error:
            self._node_fault = f"its before script could not be run ({error})"

    def _see_to_code(self, code: Preparation) -> None:
        try:
            code.begin(children.start)
            self._wait_until(lambda: code.done, code.patience)
            if not self._stop_cause and (warning := code.conclude()):
                self._folder.add_to_log(warning)
                with suppress(OSError):
                    self._folder.write_start(replace(self._start, code_warning=warning))
        except OSError as error:
            self._node_fault = str(error)

    def _wait_until(self, condition: Callable[[], bool], timeout: float) -> None:
        """Or until there is a cause to stop."""
        deadline = time.monotonic() + timeout
        while not (self._stop_cause or condition()) and time.monotonic() < deadline:
            self._stop_cause = self._wait(_RECHECK)
        self._stop_cause = self._stop_cause or self._wait(0)  # a peer that fails says so before it goes

    def _wait_for_exit_or_stop(self) -> StopCause | None:
        next_heartbeat = time.monotonic() + _HEARTBEAT
        self._reap()
        while self._status is None:
            cause = self._wait(min(next_heartbeat - time.monotonic(), self._pulse.look_if_due()))
            # An order that finds the job ended comes too late. A shutdown, though, may be what ended it.
            if cause and (self._status is None or (cause is StopCause.INTERRUPTED and self._status != 0)):
                return cause
            if time.monotonic() >= next_heartbeat:
                self._folder.note_alive()
                next_heartbeat = time.monotonic() + _HEARTBEAT
        return None

    def _save_stacks(self) -> None:
        # Peers get a moment to save theirs, as this rank's end will break the collective that they are stuck in.
        began, least = time.monotonic(), 2 * look_interval(self._spec.stall_timeout)
        with suppress(OSError):
            saver = stacks.start_saving(self._surroundings, self._log.sink, self._door.relays)
            while (waited := time.monotonic() - began) < least or (saver and saver.is_alive()):
                if waited > stacks.PATIENCE or self._loses_grace_within(_RECHECK):
                    return

    def _stop(self) -> None:
        """Signal the job, and wait out the grace period for it and for whatever handles the signal."""
        if self._stop_cause is StopCause.TERMINATED:
            self._spec = replace(self._spec, stop_signal=signal.SIGTERM, grace=min(self._spec.grace, KILL_WAIT))
        self._kill_at = min(self._kill_at, time.monotonic() + self._spec.grace)
        table = ProcessTable()
        self._workplace.mark_stop()
        if not self._asked_requeue:
            self._signal(table, (child for child in table.children(os.getpid()) if child.pid == self._command.pid))
        if self._asked_requeue or (self._stop_cause is StopCause.INTERRUPTED and not self._spec.replaceable):
            self._stop_peers()

        while self._status is None and time.monotonic() < self._kill_at:
            if self._loses_grace_within(self._kill_at - time.monotonic()):
                return
        if self._status == -self._spec.stop_signal:
            # It may be a wrapper, such as make, that handled the signal without passing it all the way down.
            table = ProcessTable()
            orphans = {child for child in table.children(os.getpid()) if child.pid not in self._door.relays}
            self._signal(table, orphans - self._handles_by_signalled.keys())
        while self._is_winding_down() and time.monotonic() < self._kill_at:
            if self._loses_grace_within(min(_RECHECK, self._kill_at - time.monotonic())):
                return
        self._killed_after_grace = self._is_winding_down()

    def _loses_grace_within(self, timeout: float) -> bool:
        if (cause := self._wait(timeout)) in _GRACELESS:
            self._stop_cause = cause
        return self._stop_cause in _GRACELESS

    def _signal(self, table: ProcessTable, roots: Iterable[Process]) -> None:
        for process, handles in signalling.recipients(table, roots, self._spec.stop_signal).items():
            if process not in self._handles_by_signalled:  # to many programs a second signal means "now"
                self._handles_by_signalled[process] = handles
                process.send(self._spec.stop_signal)

    def _heed_requeue(self) -> bool:
        """Whether the job has ever asked. It has saved its work by then, so it gets SIGTERM and not its stop signal."""
        if not self._asked_requeue and requeue.was_asked(self._requeue):
            self._asked_requeue = True
            self._kill_at = min(self._kill_at, time.monotonic() + KILL_WAIT)  # submitit's other tasks ignore SIGTERM
            self._poll.unregister(self._requeue)
            self._workplace.mark_stop()
            table = ProcessTable()
            roots = (child for child in table.children(os.getpid()) if child.pid not in self._door.relays)
            for process, handles in signalling.recipients(table, roots, signal.SIGTERM).items():
                self._handles_by_signalled[process] = handles or self._handles_by_signalled.get(process, False)
                process.send(signal.SIGTERM)
        return self._asked_requeue

    def _is_winding_down(self) -> bool:
        handlers = (process for process, handles in self._handles_by_signalled.items() if handles)
        return self._status is None or any(process.is_alive() for process in handlers)

    def _stop_peers(self) -> None:
        """Done from here so that a broken gang frees its GPUs even while the server is away."""
        for peer in self._folder.peers():
            with suppress(OSError):
                control.tell(peer, StopCause.PEER_FAILED)

    def _kill_what_is_left(self) -> None:
        for relay in self._door.relays:  # first, or one might report that its command had been killed
            os.kill(relay, signal.SIGKILL)
        # Every orphan becomes a child, so having no child proves that no descendant is left.
        while self._reap():
            for process in ProcessTable().descendants([os.getpid()]):
                process.send(signal.SIGKILL)
            self._serve(_RECHECK)

    def _wait(self, timeout: float) -> StopCause | None:
        """Returns once anything happens, with any new cause to stop."""
        cause = self._serve(min(timeout, self.lease.next_look()))
        return StopCause.LEASE if self.lease.has_run_out() else cause

    def _serve(self, timeout: float) -> StopCause | None:
        ready = {descriptor for descriptor, _ in self._poll.poll(1000 * min(max(timeout, 0), _HEARTBEAT))}
        if self._log.source in ready:
            self._log.copy()
            self._pulse.note_output()
        if self._door.descriptor in ready:
            self._door.admit()
        cause = control.receive(self._control) if self._control in ready else None
        if self._signals in ready and not set(os.read(self._signals, 4096)).isdisjoint(_INTERRUPTS):
            cause = cause or StopCause.INTERRUPTED
        if self._requeue in ready and self._heed_requeue():
            cause = cause or StopCause.REQUEUE
        self._reap()
        return cause

    def _reap(self) -> bool:
        """Collect the children that have exited. True if others remain."""
        status_by_pid, others_remain = reaping.reap()
        self._door.relays -= status_by_pid.keys()
        if self._code and self._code.pid in status_by_pid:
            self._code.done = True
        if self._script in status_by_pid and self._script_status is None:
            self._script_status = status_by_pid[self._script]
        if self._command.pid in status_by_pid and self._status is None:
            self._status, self._exited_at = status_by_pid[self._command.pid], time.time()
        return others_remain

    def _finish(self) -> None:
        self._door.close()
        if self._code:
            self._code.close()
        self._kill_what_is_left()
        self._log.finish()
        if self._stop_cause is StopCause.LEASE:
            self._folder.add_to_log(f"Killed, as node {self._spec.node} heard from no server until its lease ran out.")
        out_of_memory, declared_finished = self._confinement.ran_out_of_memory(), self._workplace.is_marked_finished()
        checkpointed = self._workplace.checkpoint_stamp() is not None
        variables = {FOLDER_VARIABLE: self._spec.folder}
        if self._status is not None:
            variables["ROTA_EXIT_CODE"] = str(shell_status(self._status))
        clearing.clear_up(self._folder, self._start, variables)
        self._kill_what_is_left()
        if self._instance_tried:
            instance.remove(self._spec, self._folder)
        if self._spec.checkpoint_file and not checkpointed and self._status is not None:
            file = Path(self._spec.working_folder, self._spec.checkpoint_file)
            checkpointed = checkpoints.has_changed(file, self._began_at, self._surroundings.account, self._folder)
        end = End(
            at=time.time(),
            exited_at=self._exited_at,
            status=self._status,
            stop_cause=self._stop_cause,
            killed_after_grace=self._killed_after_grace,
            out_of_memory=out_of_memory,
            declared_finished=declared_finished,
            node_fault=self._node_fault,
            checkpointed=checkpointed,
            asked_requeue=self._asked_requeue or requeue.was_asked(self._requeue),
        )
        self._folder.write_end(end)
        os.close(self._control)  # this is what tells the executor
        self._folder.sync(only_end=self._status is not None)  # if it ran, the rest was synced then


def _allow_locked_memory() -> str:
    """RDMA pins the memory that it moves. Returns a sentence if that matters here and cannot be fully allowed."""
    try:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (resource.RLIM_INFINITY, resource.RLIM_INFINITY))
    except (OSError, ValueError):
        most = resource.getrlimit(resource.RLIMIT_MEMLOCK)[1]
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (most, most))
        if os.access("/dev/infiniband", os.F_OK):
            return f"RDMA can lock only {most // 1024:,} KiB of memory: start Rota with LimitMEMLOCK=infinity."
    return ""


def _confine(main: Process, spec: RunSpec, parents: cgroups.Parents) -> cgroups.Confinement:
    confinement = cgroups.confine(main.pid, _group_of(main), {"cpu": spec.cpus, "memory": spec.memory}, parents)
    if spec.denied_devices:
        cgroups.deny_devices(main.pid, _group_of(main), spec.denied_devices, confinement)
    if spec.why_not_denied:
        confinement.note_lack(f"Nothing keeps it off other GPUs: {spec.why_not_denied}.")
    return confinement


def _group_of(main: Process) -> str:
    return f"rota-{main.pid}-{main.start_ticks}"


def _start_record(main: Process, spec: RunSpec, confinement: cgroups.Confinement) -> Start:
    return Start(
        node=spec.node,
        rendezvous=spec.rendezvous,
        boot_id=processes.boot_id(),
        pid=main.pid,
        start_ticks=main.start_ticks,
        cgroups=[str(group) for group in confinement.groups],
        cpus=confinement.limits.get("cpu", 0),
        memory=confinement.limits.get("memory", 0),
        why_not_limited=confinement.why_not,
        replaceable=spec.replaceable,
        restarts=spec.restarts,
        stall_timeout=spec.stall_timeout,
        workplace=spec.workplace,
        account=spec.account,
        cleanup=spec.cleanup,
        after=spec.after,
        after_timeout=spec.after_timeout,
        facts=spec.facts,
    )


def _is_getting_ready(run: RunFolder) -> bool:
    return not run.ready_mark.exists() and control.is_supervised(run)
