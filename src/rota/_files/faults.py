"""The `faults` part of cluster.yaml."""

from typing import Any

from rota._files.yaml_reader import YamlValue
from rota._model.faults import FaultSettings


def read_faults(section: YamlValue) -> FaultSettings:
    section.only()
    return FaultSettings()


def faults_to_dict(settings: FaultSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    return {}
