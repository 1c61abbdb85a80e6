"""The `health` part of cluster.yaml."""

import re
from typing import Any

from rota._errors import quote
from rota._files.settings import read_settings, settings_to_dict
from rota._files.yaml_reader import YamlValue
from rota._model.health import BUILT_IN_CHECKS, HealthScripts, HealthSettings

_SCRIPT_KEYS = ("checks", "repair", "notify")
_CHECK_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


def read_health_settings(section: YamlValue) -> HealthSettings:
    return read_settings(section, HealthSettings, beside=_SCRIPT_KEYS)


def read_health_scripts(section: YamlValue) -> HealthScripts:
    checks = {}
    for name, entry in section["checks"].mapping().items():
        if not _CHECK_NAME.fullmatch(name):
            raise entry.error(f"{quote(name)} cannot name a check. Use up to 64 letters, digits and any of _ . -")
        if name in BUILT_IN_CHECKS:
            raise entry.error(f"{quote(name)} is the name of a built-in check. Choose another.")
        if not (command := read_command(entry)):
            raise entry.error("there is nothing to run.")
        checks[name] = command
    return HealthScripts(checks, read_command(section["repair"]), read_command(section["notify"]))


def health_to_dict(settings: HealthSettings, scripts: HealthScripts) -> dict[str, Any]:
    """Empty if nothing was set."""
    checks = {name: list(command) for name, command in scripts.checks.items()}
    commands = {"checks": checks, "repair": list(scripts.repair), "notify": list(scripts.notify)}
    given = {key: value for key, value in commands.items() if value}
    return settings_to_dict(settings) | given if given or settings != HealthSettings() else {}


def read_command(entry: YamlValue) -> tuple[str, ...]:
    """As in a job file: text is a script for bash, and a list is run as it is."""
    words = tuple(word.required(str) for word in entry.sequence())
    if words and not words[0].strip():
        raise entry.error("there is nothing to run.")
    if any("\0" in word for word in words):
        raise entry.error("a command cannot hold a NUL character.")
    return words if entry.is_sequence or not words else ("bash", "-ec", *words)
