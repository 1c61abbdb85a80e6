"""state.json, with which a scenario opens where a live server stood. `rota export --now` writes it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from rota._errors import InputError
from rota._model.opening import Opening
from rota._plain import to_plain

NAME = "state.json"
VERSION = 1


@dataclass(frozen=True, slots=True)
class _StateFile:
    version: int
    state: Opening

    __pydantic_config__: ClassVar[dict[str, Any]] = {"extra": "forbid", "allow_inf_nan": False}


def state_text(opening: Opening) -> str:
    return json.dumps(to_plain(_StateFile(VERSION, opening))) + "\n"


def read_state(path: Path) -> Opening:
    """Checks its form. Whether it agrees with the jobs and the cluster is checked as a simulation is set up."""
    import pydantic  # slow to import, and most scenarios have no such file

    try:
        data = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not JSON: {error}.") from None
    version = data.get("version") if isinstance(data, dict) else None
    if isinstance(version, int) and version > VERSION:
        raise InputError(f"{path} has version {version}, but this Rota reads {VERSION}. Upgrade Rota.")
    if version != VERSION:
        raise InputError(f"{path} was not written by `rota export --now`. Remove it to simulate from an empty cluster.")
    try:
        return pydantic.TypeAdapter(_StateFile).validate_python(data).state
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"{path}, {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
