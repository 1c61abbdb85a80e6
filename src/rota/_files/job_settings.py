"""The `jobs` part of cluster.yaml."""

from typing import Any

from rota._files.yaml_reader import YamlValue
from rota._model.job_settings import JobSettings


def read_job_settings(section: YamlValue) -> JobSettings:
    section.only()
    return JobSettings()


def job_settings_to_dict(settings: JobSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    return {}
