"""The `jobs` part of cluster.yaml."""

from dataclasses import fields
from typing import Any

from rota._errors import InputError, quote
from rota._files.sections.health import read_command
from rota._files.settings import parse_period
from rota._files.values import parse_flag
from rota._files.yaml_reader import YamlValue
from rota._model.job_settings import JobSettings
from rota._model.units import write_duration

_DEFAULTS = JobSettings()


def read_job_settings(section: YamlValue) -> JobSettings:
    section.only(*(each.name for each in fields(JobSettings)))
    return JobSettings(
        scratch=section["scratch"].optional(_parse_folder, _DEFAULTS.scratch),
        near_cores=section["near_cores"].optional(parse_flag, _DEFAULTS.near_cores),
        before=read_command(section["before"]),
        after=read_command(section["after"]),
        before_timeout=section["before_timeout"].optional(parse_period, _DEFAULTS.before_timeout),
        after_timeout=section["after_timeout"].optional(parse_period, _DEFAULTS.after_timeout),
    )


def job_settings_to_dict(settings: JobSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    if settings == _DEFAULTS:
        return {}
    given = {"scratch": settings.scratch, "before": list(settings.before), "after": list(settings.after)}
    return {key: value for key, value in given.items() if value} | {
        "near_cores": settings.near_cores,
        "before_timeout": write_duration(settings.before_timeout),
        "after_timeout": write_duration(settings.after_timeout),
    }


def _parse_folder(text: str) -> str:
    if not (text.startswith("/") and text.isprintable()):
        raise InputError(f"{quote(text)} is not an absolute path. Name a folder that every node has, such as /scratch.")
    return text
