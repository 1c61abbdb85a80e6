"""The `containers` part of cluster.yaml."""

from typing import Any

from rota._files.yaml_reader import YamlValue
from rota._model.containers import ContainerSettings


def read_containers(section: YamlValue) -> ContainerSettings:
    section.only()
    return ContainerSettings()


def containers_to_dict(settings: ContainerSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    return {}
