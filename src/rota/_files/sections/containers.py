"""The `containers` part of cluster.yaml."""

import posixpath
from typing import Any

from rota._errors import InputError, quote
from rota._files.values import one_of, parse_flag
from rota._files.yaml_reader import YamlValue
from rota._model.containers import RUNTIMES, ContainerSettings, Mount


def read_containers(section: YamlValue) -> ContainerSettings:
    section.only("runtime", "command", "options", "mounts", "accept_root_daemon")
    settings = ContainerSettings(
        runtime=section["runtime"].optional(one_of({name: name for name in RUNTIMES}, "runtime"), ""),
        command=tuple(word.required(_parse_word) for word in section["command"].sequence()),
        options=tuple(word.required(_parse_word) for word in section["options"].sequence()),
        mounts=tuple(mount.required(_parse_mount) for mount in section["mounts"].sequence()),
        accept_root_daemon=section["accept_root_daemon"].optional(parse_flag, False),
    )
    if not settings.runtime and settings != ContainerSettings():
        raise section["runtime"].error(f"a runtime is needed. Choose from: {', '.join(RUNTIMES)}.")
    targets = [mount.target for mount in settings.mounts]
    if twice := next((target for target in targets if targets.count(target) > 1), None):
        raise section["mounts"].error(f"two are mounted at {quote(twice)}.")
    return settings


def containers_to_dict(settings: ContainerSettings) -> dict[str, Any]:
    """Empty if nothing was set."""
    every = {
        "runtime": settings.runtime,
        "command": list(settings.command),
        "options": list(settings.options),
        "mounts": [f"{mount.source}:{mount.target}{':ro' * mount.read_only}" for mount in settings.mounts],
        "accept_root_daemon": settings.accept_root_daemon,
    }
    return {key: value for key, value in every.items() if value}


def _parse_word(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise InputError(f"{quote(text)} is empty, or has a character that cannot be printed.")
    return text


def _parse_mount(text: str) -> Mount:
    paths = _parse_word(text).split(":")
    mode = paths.pop() if paths[-1] in ("ro", "rw") else "rw"
    if len(paths) not in (1, 2) or not all(path.startswith("/") for path in paths):
        raise InputError(f"{quote(text)} is not a mount. Write /FOLDER, or /ON/NODE:/IN/CONTAINER, and perhaps :ro.")
    source, target = posixpath.normpath(paths[0]), posixpath.normpath(paths[-1])
    if not target.strip("/"):
        raise InputError("a mount at / would hide the whole image.")
    return Mount(source, target, mode == "ro")
