"""The `mig` and `geometry` of a pool: which of each node's GPUs are in MIG mode, and how they split."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from rota._errors import InputError
from rota._files.sections.islands import parse_gpus
from rota._files.values import parse_count, parse_integer, parse_name, parse_number
from rota._files.yaml_reader import YamlValue
from rota._model.geometry import GEOMETRIES, Geometry, find_geometry

_MOST_SLICES = 64
_TABLES = ("memory_gb", "create_s", "destroy_s")
_parse_size = partial(parse_integer, least=1, most=_MOST_SLICES)


def read_mig(pool: YamlValue, gpus: int, gpu_type: str) -> tuple[tuple[int, ...], Geometry | None]:
    listed = {gpu for part in pool["mig"].sequence() for gpu in part.required(partial(_parse_mig, gpus=gpus))}
    written = pool["geometry"]
    if not listed:
        if not written.absent:
            raise written.error("no GPU is in MIG mode. Say which are, like `mig: all` or `mig: [0-3]`.")
        return (), None
    if written.absent and gpu_type.upper() not in GEOMETRIES:
        raise pool["mig"].error(f"add a `geometry`, to say how these GPUs split: one of {', '.join(GEOMETRIES)}.")
    if written.is_mapping:
        return tuple(sorted(listed)), _read_geometry(written)
    return tuple(sorted(listed)), written.optional(find_geometry, None) or find_geometry(gpu_type)


def write_geometry(geometry: Geometry) -> str | dict[str, Any]:
    if GEOMETRIES.get(geometry.name) == geometry:
        return geometry.name
    places = geometry.placements
    span = {size: max(place.width for place in places if place.size == size) for size in geometry.sizes}
    tables: Mapping[str, Mapping[int, float]] = {name: getattr(geometry, name) for name in _TABLES}
    return {
        "name": geometry.name,
        "placements": [[place.size, place.slice, span[place.size]] for place in places],
        **{name: {str(size): table[size] for size in geometry.sizes} for name, table in tables.items()},
    }


def _parse_mig(text: str, gpus: int) -> list[int]:
    if text.lower() in ("all", "true", "yes"):
        return list(range(gpus))
    if text.lower() in ("none", "false", "no"):
        return []
    return [gpu for part in text.split(",") for gpu in parse_gpus(part, gpus)]


def _read_geometry(value: YamlValue) -> Geometry:
    value.only("name", "placements", *_TABLES)
    name, placements = (
        value["name"].required(parse_name),
        [_read_place(each) for each in value["placements"].sequence()],
    )
    tables = {
        table: {
            cell.parse(size, _parse_size): cell.required(parse_number) for size, cell in value[table].mapping().items()
        }
        for table in _TABLES
    }
    try:
        return Geometry.from_placements(name, placements, **tables)
    except InputError as error:
        raise value.error(str(error)) from None


def _read_place(value: YamlValue) -> tuple[int, int, int]:
    if len(parts := value.sequence()) != 3:
        raise value.error("a placement is its size, its first memory slice and how many of those, like [3, 4, 4].")
    size, first, span = parts
    return (
        size.required(_parse_size),
        first.required(partial(parse_count, most=_MOST_SLICES)),
        span.required(_parse_size),
    )
