"""The `monitoring` part of cluster.yaml."""

from typing import Any

from rota._files.settings import read_settings, settings_to_dict
from rota._files.yaml_reader import YamlValue
from rota._model.monitoring import MonitoringSettings
from rota._model.units import MINUTE, write_duration

_SHORTEST_PERIOD, _LONGEST_PERIOD = 0.5, 10 * MINUTE


def read_monitoring(section: YamlValue) -> MonitoringSettings:
    settings = read_settings(section, MonitoringSettings)
    every, after = write_duration(settings.sample_every), write_duration(settings.idle_after)
    if not _SHORTEST_PERIOD <= settings.sample_every <= _LONGEST_PERIOD:
        raise section["sample_every"].error(f"{every} is not between 0.5s and 10m.")
    if settings.idle_after < 2 * settings.sample_every:
        raise section["idle_after"].error(
            f"{after} must be at least twice sample_every ({every}), or one sample could flag a job."
        )
    if settings.unprotect_after is not None and settings.unprotect_after < settings.idle_after:
        raise section["unprotect_after"].error(
            f"{write_duration(settings.unprotect_after)} is less than idle_after ({after}), "
            "so a job would lose its protection before it was warned."
        )
    return settings


def monitoring_to_dict(settings: MonitoringSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    if settings == MonitoringSettings():
        return {}
    return {key: value for key, value in settings_to_dict(settings).items() if value is not None}
