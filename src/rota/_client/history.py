"""The client that `rota export` uses. What it returns is too close to the scheduler to be promised to others."""

from collections.abc import Iterator

from rota._api.history import NodeChange, NodeChangePage, PastJob, PastJobPage, ServedCluster, ServerState
from rota._client.calls import Calls
from rota._model.jobs import JobState


class HistoryClient(Calls):
    def served_cluster(self) -> ServedCluster:
        return self._get(ServedCluster, "/export/cluster")

    def past_jobs(self, *states: JobState) -> Iterator[PastJob]:
        """Newest first."""
        for page in self._pages(PastJobPage, "/export/jobs", state=list(states)):
            yield from page.jobs

    def node_changes(self) -> Iterator[NodeChange]:
        """Oldest first."""
        for page in self._pages(NodeChangePage, "/export/node-changes"):
            yield from page.changes

    def state(self) -> ServerState:
        return self._get(ServerState, "/export/state")
