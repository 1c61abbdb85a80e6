"""The managers below the root: where each runs, and its replacement when it dies."""

import time
from collections import Counter
from dataclasses import replace
from itertools import count

from rota._ensemble.host import Gone, Host, Spec
from rota._ensemble.settings import Settings
from rota._ensemble.site import ManagerDied, Site
from rota._ensemble.tree import shape
from rota._ensemble.tree.policies import Policies
from rota._ensemble.tree.shape import ROOT
from rota._ensemble.work.board import WorkerSetup
from rota._ensemble.work.node import this_node
from rota._errors import RotaError

_MOST_DEATHS_IN_VAIN = 8  # of one manager, with no result from anywhere in between
_BETWEEN_REMINDERS = 1.0  # seconds


class Crew:
    def __init__(self, settings: Settings) -> None:
        """Plans the tree, and starts nothing."""
        self._policies = Policies.of(settings.order, settings.routing, settings.steal)
        self._site = _find_site(settings)
        self._host: Host | None = None
        self._specs: dict[str, Spec] = {}
        self._node_by_manager: dict[str, str] = {}
        self._deaths: Counter[str] = Counter()
        self._lost: set[str] = set()
        self._next_reminder = 0.0
        self._turns = count()
        try:
            self._plan(settings)
        except BaseException:
            self.close()
            raise

    def _plan(self, settings: Settings) -> None:
        if self._site:
            offered = self._site.nodes()
            # Nodes that share a machine start from different CPUs.
            before: Counter[str] = Counter()
            nodes = []
            for node in offered:
                first = before[node.address]
                before[node.address] += node.cores
                nodes.append(shape.Node(node.name, tuple(range(first, first + node.cores)), node.gpus, node.tags))
            addresses, cpus = {node.name: node.address for node in offered}, None
        else:
            here = this_node(settings.workers)
            nodes, addresses, cpus = [shape.Node(here.name, here.cores, here.gpus)], {here.name: "127.0.0.1"}, here.cpus
        # The root need not be on a site's node, so even a lone one gets a manager of its own.
        depth = settings.depth or (1 if self._site and len(nodes) == 1 else settings.depth)
        self.tree = shape.plan(nodes, depth, settings.fan_out)
        self._leaves = {tree.node.name: tree.name for tree, _ in self.tree.walk() if tree.node}
        self._addresses, self._cpus = addresses, cpus

    def start(self, setup: WorkerSetup) -> Host:
        """Returns the root's own."""
        policies, addresses = self._policies, self._addresses
        root = Spec(self.tree, None, 0, policies, setup, addresses, self._cpus)
        if self._site:
            import cloudpickle

            pickled = cloudpickle.dumps(policies)
            for tree, parent in self.tree.walk():
                if parent:
                    known = addresses if tree.node else {}  # a leaf needs them for tasks of several nodes
                    self._specs[tree.name] = replace(root, tree=tree, parent=parent, policies=pickled, addresses=known)
                    self._launch(tree.name)
        self._host = Host(root, self._site)
        return self._host

    def saw_results(self) -> None:
        self._deaths.clear()

    def mend(self) -> None:
        """Replace the managers that have died, and give up the nodes that are lost."""
        if not (self._site and self._host):
            return
        for loss in self._site.losses():
            if isinstance(loss, ManagerDied):
                self._replace(loss.name, loss.cause)
            elif loss.name not in self._lost:
                self._lose(loss.name)
        if self._lost and (now := time.monotonic()) >= self._next_reminder:
            self._next_reminder = now + _BETWEEN_REMINDERS  # mail can be lost, and a replacement knows nothing
            for leaf in (self._leaves[node] for node in self._lost):
                parent = self._specs[leaf].parent
                if parent == ROOT:
                    self._host.hear(now, Gone(leaf))
                elif parent:
                    self._site.send(parent, Gone(leaf))

    def close(self) -> None:
        try:
            if self._host:
                self._host.close()
        finally:
            if self._site:
                self._site.close()

    def _lose(self, node: str) -> None:
        self._lost.add(node)
        self._next_reminder = 0
        if len(self._lost) == len(self._leaves):
            raise RotaError(f"The ensemble has lost all of its nodes; the last was {node}.")
        for name in [name for name, place in self._node_by_manager.items() if place == node]:
            self._replace(name, f"its node, {node}, was lost")

    def _replace(self, name: str, cause: str) -> None:
        spec = self._specs[name]
        if spec.tree.node and spec.tree.node.name in self._lost:
            return
        self._deaths[name] += 1
        if self._deaths[name] >= _MOST_DEATHS_IN_VAIN:
            raise RotaError(f"The manager {name} keeps dying: {cause or 'no cause is known'}.")
        self._specs[name] = replace(spec, life=spec.life + 1)
        self._launch(name)

    def _launch(self, name: str) -> None:
        assert self._site
        spec = self._specs[name]
        for tree in (spec.tree, self.tree):  # on a node of its own branch while there is one
            if alive := [node.name for node in tree.nodes if node.name not in self._lost]:
                break
        self._node_by_manager[name] = alive[next(self._turns) % len(alive)]
        self._site.start(name, self._node_by_manager[name], spec)


def _find_site(settings: Settings) -> Site | None:
    if not settings.emulate_nodes:
        from rota._ensemble.remote import site_for

        site: Site | None = site_for(settings.ray_address, settings.workers)
        if site or not settings.depth:
            return site
    from rota._ensemble.local import LocalSite

    return LocalSite(settings.emulate_nodes or 1, settings.workers)
