"""The `faults` part of cluster.yaml."""

from dataclasses import asdict, dataclass, replace
from typing import Any

from rota._files.sections.health import read_command
from rota._files.settings import read_settings, setting_names, settings_to_dict
from rota._files.yaml_reader import YamlValue
from rota._model.faults import FaultSettings
from rota._model.settings import Fraction, Period
from rota._model.units import write_duration

_DEFAULTS = FaultSettings()
_SHORTEST_SILENCE = 1.0


@dataclass(frozen=True, slots=True)
class _Numbers:
    lease: Period = _DEFAULTS.lease
    silence: Period = _DEFAULTS.silence
    mass_silence: Fraction = _DEFAULTS.mass_silence
    fence_timeout: Period = _DEFAULTS.fence_timeout


def read_faults(section: YamlValue) -> FaultSettings:
    numbers = read_settings(section, _Numbers, beside=("fence",))
    if section["silence"].absent:
        numbers = replace(numbers, silence=max(_SHORTEST_SILENCE, min(numbers.silence, round(numbers.lease / 2, 3))))
    if numbers.silence < _SHORTEST_SILENCE:
        raise section["silence"].error(f"it must be at least {write_duration(_SHORTEST_SILENCE)}.")
    if numbers.lease < 2 * numbers.silence:
        raise section["silence" if section["lease"].absent else "lease"].error(
            f"the lease ({write_duration(numbers.lease)}) must be at least twice the silence "
            f"({write_duration(numbers.silence)}), or a slow answer could kill a node's jobs."
        )
    return FaultSettings(**asdict(numbers), fence=read_command(section["fence"]))


def faults_to_dict(settings: FaultSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    if settings == _DEFAULTS:
        return {}
    numbers = _Numbers(**{name: getattr(settings, name) for name in setting_names(_Numbers)})
    return settings_to_dict(numbers) | ({"fence": list(settings.fence)} if settings.fence else {})
