"""Tasks on other nodes get the root's environment, but for what describes a machine or its place in a job."""

import re
from collections.abc import Mapping

_NODES_OWN = re.compile(
    r"(ROTA|RAY|SLURMD?|PMIX?|PET|XDG|SSH)_.*|MASTER_(ADDR|PORT)|HOST(NAME)?|TMPDIR"
    r"|.*_VISIBLE_DEVICES|GPU_DEVICE_ORDINAL|.*_SOCKET_IFNAME"
)


def for_other_nodes(environment: Mapping[str, str]) -> dict[str, str]:
    return {name: value for name, value in environment.items() if not _NODES_OWN.fullmatch(name)}
