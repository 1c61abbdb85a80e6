"""An ensemble on the virtual clock that notes what happens, and checks that nothing is delivered or held twice."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any, NamedTuple

from rota._ensemble.tree.actions import Action, Deliver, Placement, Refuse
from rota._ensemble.tree.messages import Batch, Needs
from rota._ensemble.tree.shape import Node, Tree
from rota._ensemble.virtual import Simulation


def nodes(count: int, cores: int = 2, gpus: int = 0) -> list[Node]:
    return [Node(f"n{i}", tuple(range(cores)), tuple(f"g{g}" for g in range(gpus))) for i in range(count)]


class Ran(NamedTuple):
    task: int
    node: str
    began: float
    ended: float
    placement: Placement


class Watched(Simulation):
    def __init__(self, tree: Tree, *args: Any, **options: Any) -> None:
        super().__init__(tree, *args, **options)
        self._node_of = {part.name: part.node.name for part, _ in tree.walk() if part.node}
        self.needs: list[Needs] = []  # by id
        self.results: Counter[int] = Counter()
        self.refused: dict[int, str] = {}
        self.ran: list[Ran] = []
        self.on_action, self.on_end = self._note, self._note_end

    def add(self, lengths: Sequence[float], estimate: float | None = None, **needs: Any) -> range:
        batch = Batch(len(self.needs), len(lengths), lengths, Needs(**needs), estimate)
        self.needs += [batch.needs] * batch.size
        self.feed([batch])
        return range(batch.first, batch.stop)

    def finish(self, within: float = 3600) -> None:
        self.run(self.now + within)
        assert self.results + Counter(self.refused.keys()) == Counter(range(len(self.needs)))

    def run_of(self, task: int) -> Ran:
        (only,) = [ran for ran in self.ran if ran.task == task]
        return only

    def assert_nothing_shared(self) -> None:
        changes = defaultdict(list)
        for ran in self.ran:
            needs = self.needs[ran.task]
            parts: list[tuple[object, float]] = [(core, 1) for core in ran.placement.cores]
            parts += [(gpu, 1 if needs.nodes else min(1, needs.gpus)) for gpu in ran.placement.gpus]
            for node in ran.placement.nodes or [ran.node]:
                for what, part in parts:
                    changes[node, what] += [(ran.began, part), (ran.ended, -part)]
        for place, steps in changes.items():
            used = 0.0
            for when, change in sorted(steps):
                used += change
                assert used < 1.001, f"{place} is overbooked at {when}"

    def _note(self, manager: str, action: Action) -> None:
        if isinstance(action, Deliver):
            tasks = [task for ids in action.ranges for task in range(*ids)]
            assert set(tasks) <= set(action.parcels)
            self.results.update(tasks)
        elif isinstance(action, Refuse):
            self.refused.update(dict.fromkeys(range(action.batch.first, action.batch.stop), action.cause))

    def _note_end(self, manager: str, task: int, began: float, placement: Placement) -> None:
        self.ran.append(Ran(task, self._node_of[manager], began, self.now, placement))
