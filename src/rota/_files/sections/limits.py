"""The `limits` part of cluster.yaml."""

from typing import Any

from rota._files.settings import read_settings, setting_names, settings_to_dict
from rota._files.yaml_reader import YamlValue
from rota._model.limits import LimitSettings


def read_limits(section: YamlValue) -> LimitSettings:
    settings = read_settings(section, LimitSettings)
    for name in setting_names(LimitSettings):
        if not getattr(settings, name):
            raise section[name].error("it must be 1 or more. To lift the limit, give a large number.")
    return settings


def limits_to_dict(settings: LimitSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    return {} if settings == LimitSettings() else settings_to_dict(settings)
