"""The real sampler over the controller's harness, with GPUs whose figures the test sets."""

from dataclasses import replace

from rota._files.cluster_file import cluster_from_dict
from rota._server.monitoring.sampler import Rounds
from rota._store import outbox
from rota._store.utilisation import job_utilisation
from tests.support.control import Control


class Sampled:
    def __init__(self, control: Control, notices: dict | None = None, **monitoring: object) -> None:
        self.control = control
        self.percent: dict[int, object] = {}  # by job: one figure, or one for each GPU of a rank
        parts = {"nodes": [{"names": "n", "gpus": 1}], "budgets": {"a": 1}, "notices": notices or {}}
        read = cluster_from_dict(parts | {"monitoring": monitoring})
        cluster = replace(control.setup.cluster, monitoring=read.monitoring, notices=read.notices)
        control.executor.read_gpus = self._read
        self.restart(replace(control.setup, cluster=cluster))

    def restart(self, setup=None) -> None:
        self.control.start(setup)
        self._rounds = Rounds(self.control.controller)

    def run_for(self, seconds: float) -> None:
        every = self.control.setup.cluster.monitoring.sample_every
        for _ in range(round(seconds / every)):
            self.control.pass_time(every)
            for work in self._rounds.sample():
                work(self.control.controller)

    def used(self, job: int):
        with self.control.store.transaction() as connection:
            return job_utilisation(connection, job)

    def told(self) -> list[tuple[str, str]]:
        with self.control.store.transaction() as connection:
            users = [backlog.user for backlog in outbox.backlogs(connection)]
            return [(user, each.text) for user in users for each in outbox.bundle(connection, user, [""], 99).shown]

    def _read(self, ranks, window):
        def reading(held):
            figure = self.percent.get(held.job)
            return figure if isinstance(figure, tuple) else (figure,) * len(held.gpus)

        return {node: [reading(held) for held in own] for node, own in ranks.items()}
