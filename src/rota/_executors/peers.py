"""What the ranks of a gang are told about each other: in variables as they start, and in a file that is kept fresh."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from rota._disk import write_private
from rota._executors.base import Launch, Rank

_LONGEST_LIST = 100_000  # bytes; Linux starts no program with a much longer variable


@dataclass(frozen=True, slots=True)
class Peers:
    launch: Launch
    hosts: Sequence[str]  # at which each rank is reached; empty for one that is lost
    ports: Sequence[int]  # each rank's rendezvous, which is its role's
    file: Path

    def master(self, rank: int) -> str:
        """The address of the first rank of its role, leaving out any that are lost."""
        return self._masters().get(self.launch.ranks[rank].position.role, "")

    def rendezvous(self, rank: int) -> str:
        return f"{self.master(rank)}:{self.ports[rank]}"

    def variables(self, rank: int) -> dict[str, object]:
        ranks, own = self.launch.ranks, self.launch.ranks[rank].position
        role = [other for other, each in enumerate(ranks) if each.position.role == own.role]
        group = [other for other in role if ranks[other].position.group == own.group]
        masters = self._masters()
        variables: dict[str, object] = {
            "ROTA_NODE_RANK": rank,
            "ROTA_NODES": len(ranks),
            "ROTA_ROLE": own.role,
            "ROTA_ROLE_RANK": role.index(rank),
            "ROTA_ROLE_NODES": len(role),
            "ROTA_GROUP": own.group,
            "ROTA_GROUP_RANK": group.index(rank),
            "ROTA_GROUP_NODES": len(group),
            "ROTA_PEERS_FILE": self.file,
            "MASTER_ADDR": masters[own.role],
            "MASTER_PORT": self.ports[rank],
            "PET_MASTER_ADDR": masters[own.role],
            "PET_MASTER_PORT": self.ports[rank],
            "PET_NNODES": len(role),
            "PET_NODE_RANK": role.index(rank),
            **{f"ROTA_DOMAIN_{_suffix(level)}": domain for level, domain in own.domains.items()},
        }
        lists = {
            "ROTA_NODE_LIST": _node_list(ranks),
            "ROTA_ROLE_NODE_LIST": _node_list([ranks[other] for other in role]),
            "ROTA_GROUP_NODE_LIST": _node_list([ranks[other] for other in group]),
        }
        for name, port in {each.position.role: port for each, port in zip(ranks, self.ports, strict=True)}.items():
            if suffix := _suffix(name):
                variables |= {f"ROTA_ADDR_{suffix}": masters.get(name, ""), f"ROTA_PORT_{suffix}": port}
                lists[f"ROTA_NODE_LIST_{suffix}"] = _node_list([each for each in ranks if each.position.role == name])
        return variables | {name: nodes for name, nodes in lists.items() if len(nodes.encode()) <= _LONGEST_LIST}

    def write(self) -> None:
        """Atomically, as the ranks may read it at any moment."""
        ranks = [
            {
                "rank": index,
                "role": rank.position.role,
                "group": rank.position.group,
                "node": rank.member.node or None,
                "addr": None if rank.member.lost else self.hosts[index],
                "port": self.ports[index],
                "domains": dict(rank.position.domains),
                "restarts": rank.restarts,
            }
            for index, rank in enumerate(self.launch.ranks)
        ]
        write_private(self.file, json.dumps({"ranks": ranks}) + "\n")

    def _masters(self) -> dict[str, str]:
        ranks = reversed(list(zip(self.launch.ranks, self.hosts, strict=True)))
        return {rank.position.role: host for rank, host in ranks if host}


def _node_list(ranks: Sequence[Rank]) -> str:
    return ",".join(rank.member.node for rank in ranks)


def _suffix(name: str) -> str:
    return re.sub(r"[^A-Z0-9]", "_", name.upper())
