"""Runs one Manager against the real clock: its mail, its timers and, on a leaf, its workers."""

import os
import pickle
import select
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from rota._ensemble.site import Mail
from rota._ensemble.tree.actions import Action, Deliver, Refuse, Send, Start
from rota._ensemble.tree.manager import Manager
from rota._ensemble.tree.messages import Batch, Letter, Reserve, Work
from rota._ensemble.tree.policies import Policies
from rota._ensemble.tree.shape import Tree
from rota._ensemble.work.board import WorkerSetup
from rota._ensemble.work.node import LocalNode
from rota._ensemble.work.pool_driver import PoolDriver

_LONGEST_WAIT = 1.0  # seconds


@dataclass(frozen=True)
class Spec:
    """All that a manager starts from."""

    tree: Tree
    parent: str | None
    life: int
    policies: Policies | bytes  # pickled to travel, since a user's own can only be loaded with the root's sys.path
    setup: WorkerSetup
    addresses: Mapping[str, str]  # by node
    cpus: tuple[int, ...] | None = None  # None if only the node knows them; `tree` then counts its cores from 0


class Gone(NamedTuple):
    """From the root: this child's node is lost, so it will not be replaced."""

    child: str


class Host:
    def __init__(self, spec: Spec, mail: Mail | None) -> None:
        self._mail = mail
        policies = pickle.loads(spec.policies) if isinstance(spec.policies, bytes) else spec.policies
        tree, node = _on_this_node(spec)
        self.manager = Manager(tree, spec.parent, policies=policies, life=spec.life)
        self._workers = PoolDriver(node, spec.setup, self.manager, spec.addresses) if node else None
        self._gone: set[str] = set()
        self._poll = select.poll()
        for part in (mail, self._workers):
            if part:
                self.watch(part.fileno())

    def watch(self, descriptor: int) -> None:
        self._poll.register(descriptor, select.POLLIN)

    def wait(self, at_most: float) -> None:
        """Until something has happened, and take it in."""
        if (wake_at := self.manager.wake_at) is not None:
            at_most = min(at_most, wake_at - time.monotonic())
        if self._workers and (timeout := self._workers.timeout()) is not None:
            at_most = min(at_most, timeout)
        if at_most > 0:
            self._poll.poll(at_most * 1000)
        now = time.monotonic()
        for message in self._mail.receive() if self._mail else ():
            self.hear(now, message)
        if self._workers:
            self._workers.step(now)

    def hear(self, now: float, message: Letter | Gone) -> None:
        if isinstance(message, Letter):
            self.manager.receive(now, message)
        elif message.child not in self._gone:
            self._gone.add(message.child)
            self.manager.lose(now, message.child)

    def act(self, on_departure: Callable[[Batch], None] | None = None) -> list[Deliver | Refuse]:
        """Do what the manager wants, but for what only the root can do."""
        outcomes: list[Deliver | Refuse] = []
        for action in self.manager.flush(time.monotonic()):
            if on_departure:
                for batch in _departing(action):
                    on_departure(batch)
            if isinstance(action, Deliver | Refuse):
                outcomes.append(action)
            elif isinstance(action, Send):
                assert self._mail
                self._mail.send(action.to, action.letter)
            else:
                assert self._workers
                self._workers.do(action)
        return outcomes

    def close(self) -> None:
        if self._workers:
            self._workers.close()


def _departing(action: Action) -> Iterator[Batch]:
    if isinstance(action, Start):
        yield action.batch
    elif isinstance(action, Send):
        for message in action.letter.messages:
            if isinstance(message, Work):
                yield from message.batches
            elif isinstance(message, Reserve) and message.task:
                yield message.task


def _on_this_node(spec: Spec) -> tuple[Tree, LocalNode | None]:
    planned = spec.tree.node
    if not planned:
        return spec.tree, None
    if spec.cpus is not None:
        return spec.tree, LocalNode(planned.name, planned.cores, planned.gpus, spec.cpus)
    cpus = tuple(sorted(os.sched_getaffinity(0)))
    cores = tuple(cpus[core % len(cpus)] for core in planned.cores)
    return replace(spec.tree, node=replace(planned, cores=cores)), LocalNode(planned.name, cores, planned.gpus, cpus)


def serve(spec: Spec, mail: Mail) -> None:
    """Be a manager below the root, until the mail ends."""
    sys.path += [entry for entry in spec.setup.path if entry not in sys.path]
    host = Host(spec, mail)
    try:
        while True:
            host.act()
            host.wait(_LONGEST_WAIT)
    except EOFError:
        pass
    finally:
        host.close()
