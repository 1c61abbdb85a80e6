"""The `retention` part of cluster.yaml."""

from typing import Any

from rota._files.settings import read_settings, settings_to_dict, write_lifetime
from rota._files.yaml_reader import YamlValue
from rota._model.retention import RetentionSettings
from rota._model.settings import PolicySettings
from rota._model.units import MINUTE


def read_retention(document: YamlValue) -> RetentionSettings:
    section = document["retention"]
    settings = read_settings(section, RetentionSettings)
    jobs = write_lifetime(settings.jobs)
    if settings.jobs < MINUTE:
        raise section["jobs"].error(f"{jobs} is less than 1m, in which a client may still repeat its request.")
    if not section["jobs"].absent:
        lookback = read_settings(document["policy"], PolicySettings).lookback
        if settings.jobs < lookback:
            raise section["jobs"].error(
                f"{jobs} is less than policy.lookback ({write_lifetime(lookback)}), in which jobs count in standings."
            )
    if settings.measures < settings.jobs:
        raise section["measures"].error(
            f"{write_lifetime(settings.measures)} is less than retention.jobs ({jobs}). A job's measures stay with it."
        )
    return settings


def retention_to_dict(settings: RetentionSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    return {} if settings == RetentionSettings() else settings_to_dict(settings)
