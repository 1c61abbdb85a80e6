"""Has a node's pool do what its manager decides, and tells the manager what came of it."""

from collections.abc import Mapping

from rota._ensemble.payload import Finished, Payload
from rota._ensemble.tree.actions import Recall, Start, Stop
from rota._ensemble.tree.manager import Manager
from rota._ensemble.work.board import Gang, WorkerSetup
from rota._ensemble.work.node import LocalNode
from rota._ensemble.work.parcels import COMMANDS, pack_commands
from rota._ensemble.work.pool import Assignment, Pool


class PoolDriver:
    def __init__(self, node: LocalNode, setup: WorkerSetup, manager: Manager, addresses: Mapping[str, str]) -> None:
        self._manager, self._addresses = manager, addresses
        self._pool = Pool(node, setup)
        self._returned: list[tuple[int, range]] = []

    def fileno(self) -> int:
        return self._pool.fileno()

    def timeout(self) -> float | None:
        """Seconds after which `step` is due even if `fileno` is not readable."""
        return 0.0 if self._returned else self._pool.timeout()

    def do(self, action: Start | Recall | Stop) -> None:
        if isinstance(action, Start):
            self._pool.start(self._assignment_of(action))
            return
        worker_id = action.worker
        pool = self._pool
        taken = pool.stop(worker_id, action.ranges) if isinstance(action, Stop) else pool.give_back(worker_id)
        self._returned += [(worker_id, tasks) for tasks in taken]

    def step(self, now: float) -> None:
        returned, self._returned = self._returned, []
        for worker_id, tasks in returned:
            self._manager.returned(worker_id, tasks.start, len(tasks))
        for assignment, first, size, results, seconds in self._pool.step():
            held = seconds * (len(assignment.gang.addresses) if assignment.gang else 1)
            finished = Finished(
                first, size, results, held * len(assignment.cpus), held * len(assignment.gpus) * assignment.gpu_part
            )
            self._manager.finished(now, assignment.worker_id, first, size, finished, seconds)

    def close(self) -> None:
        self._pool.close()

    def _assignment_of(self, start: Start) -> Assignment:
        batch, placement = start.batch, start.placement
        payload: Payload = batch.payload
        gang = None
        if len(placement.nodes) > 1:
            gang = Gang(tuple(self._addresses[name] for name in placement.nodes), placement.index)
        if placement.index:  # a helper lasts until it is stopped, whatever becomes of the task's attempts
            payload = Payload(payload.parcels if payload.parcels[0][0] == COMMANDS else pack_commands(["true"]))
        return Assignment(
            start.worker,
            batch.first,
            batch.stop,
            payload.parcels,
            placement.cores,
            placement.gpus,
            1.0 if batch.needs.nodes else min(1.0, batch.needs.gpus),
            payload.time_limit,
            payload.retries,
            gang,
        )
