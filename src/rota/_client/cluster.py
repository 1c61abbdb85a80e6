"""The client's calls about nodes, the cluster file and the server itself."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from rota._api.config import Config, ConfigChange, ConfigRequest
from rota._api.nodes import (
    Maintenance,
    MaintenanceList,
    NodeList,
    NodeNames,
    NodeOrder,
    Overview,
    ResumeOrder,
    WindowRequest,
)
from rota._api.orders import Remark
from rota._api.records import (
    Farewell,
    Node,
    NodePage,
    ServerInfo,
)
from rota._client.calls import Calls


class ClusterCalls(Calls):
    def nodes(self, *targets: str) -> list[Node]:
        """All the nodes, or some. Here and below a target is a name, a host range, a domain (rack=r01) or `all`."""
        return [node for page in self._pages(NodePage, "/nodes", target=list(targets)) for node in page.nodes]

    def overview(self) -> Overview:
        """The topology tree and its fragmentation, the counts of repairs, and planned maintenance."""
        return self._get(Overview, "/overview")

    def drain(self, *targets: str, reason: str = "") -> list[Node]:
        """Give nodes no new work. Their jobs leave as their protection ends, which is by each node's `empty_by`."""
        return list(self._post(NodeList, "/nodes/drain", NodeOrder(targets, reason)).nodes)

    def mark_down(self, *targets: str, reason: str = "") -> list[Node]:
        """Say that nodes have failed. What runs on them is killed at once."""
        return list(self._post(NodeList, "/nodes/down", NodeOrder(targets, reason)).nodes)

    def declare_off(self, *targets: str, reason: str = "") -> list[Node]:
        """Vouch that nothing runs on silent nodes, so that their jobs may start elsewhere."""
        return list(self._post(NodeList, "/nodes/off", NodeOrder(targets, reason)).nodes)

    def remove_nodes(self, *targets: str) -> list[str]:
        """Forget silent nodes that have left for good."""
        return list(self._post(NodeNames, "/nodes/remove", NodeNames(targets)).nodes)

    def resume(self, *targets: str, force: bool = False) -> list[Node]:
        """Return nodes that were drained, were down or needed a person, once they have passed their checks."""
        return list(self._post(NodeList, "/nodes/resume", ResumeOrder(targets, force)).nodes)

    def maintenance(self) -> list[Maintenance]:
        """The windows that are planned or open."""
        return list(self._get(MaintenanceList, "/maintenance").windows)

    def plan_maintenance(self, *targets: str, start: float, until: float, reason: str = "") -> Maintenance:
        """Have nodes empty from `start` to `until`."""
        return self._post(Maintenance, "/maintenance", WindowRequest(targets, start, until, reason))

    def cancel_maintenance(self, window_id: int) -> Maintenance:
        """Call a window off, or end it early."""
        return self._post(Maintenance, f"/maintenance/{window_id}/cancel")

    def config(self) -> Config:
        """The cluster file that is in force, with the operator's commands."""
        return self._get(Config, "/config")

    def check_config(self, cluster: Mapping[str, Any], file: str | os.PathLike[str]) -> ConfigChange:
        """What `apply_config` would change. `cluster` is what `file` holds, as plain data."""
        return self._post(ConfigChange, "/config/check", ConfigRequest(dict(cluster), str(Path(file).absolute())))

    def apply_config(
        self, cluster: Mapping[str, Any], file: str | os.PathLike[str], *, expected: str | None = None
    ) -> ConfigChange:
        """Put a cluster file in force. Given the `id` of a check, it refuses any change but the one checked."""
        return self._post(ConfigChange, "/config", ConfigRequest(dict(cluster), str(Path(file).absolute()), expected))

    def pause(self, reason: str = "") -> ServerInfo:
        """For operators: start no job until `unpause`."""
        return self._post(ServerInfo, "/pause", Remark(reason))

    def unpause(self) -> ServerInfo:
        return self._post(ServerInfo, "/unpause")

    def server(self) -> ServerInfo:
        return self._get(ServerInfo, "/server")

    def stop_server(self) -> Farewell:
        """Stop the server. Its jobs keep running; the result lists them."""
        return self._post(Farewell, "/server/stop")
