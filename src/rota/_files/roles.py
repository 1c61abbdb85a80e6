"""Sizes and placement rules as keys, for a job file and each of its roles, and for the `roles` column of jobs.csv."""

from dataclasses import fields
from functools import partial
from typing import Any

from rota._api.request import check_role_names
from rota._errors import InputError, quote
from rota._files.values import one_of, parse_count, parse_integer, parse_name
from rota._files.yaml_reader import YamlValue, from_data
from rota._model.jobs import NODE_LEVEL, Role
from rota._model.placement import RAY_NODE_LABEL, Placement, listed_levels
from rota._model.units import parse_memory, write_memory

SIZE_KEYS = ("gpus", "nodes", "gpu_type", "cpus", "memory")
RULE_KEYS = tuple(field.name for field in fields(Placement))
RAY_KEY = "topology_strategy"

_LEVEL_SEPARATOR = "+"  # in a table's cell
_KEY_BY_STRATEGY = {"strict_pack": "pack", "pack": "prefer_pack", "strict_spread": "spread", "spread": "prefer_spread"}
_parse_strategy = one_of(_KEY_BY_STRATEGY, "strategy")
_parse_positive = partial(parse_integer, least=1)


def read_size(section: YamlValue) -> dict[str, Any]:
    return {
        "gpus": section["gpus"].optional(parse_count, None),
        "nodes": section["nodes"].optional(_parse_positive, None),
        "gpu_type": section["gpu_type"].optional(parse_name, None),
        "cpus": section["cpus"].optional(_parse_positive, None),
        "memory": section["memory"].optional(parse_memory, None),
    }


def read_rules(section: YamlValue) -> dict[str, Any]:
    """The fields of a Placement."""
    rules = {
        "pack": tuple(level.required(parse_name) for level in section["pack"].sequence()),
        "group": section["group"].optional(_parse_positive, None),
        "prefer_pack": tuple(level.required(parse_name) for level in section["prefer_pack"].sequence()),
        "spread": section["spread"].optional(parse_name, None),
        "prefer_spread": section["prefer_spread"].optional(parse_name, None),
        "spares": section["spares"].optional(parse_count, 0),
    }
    if section[RAY_KEY].absent:
        return rules
    if twice := next((key for key in _KEY_BY_STRATEGY.values() if rules[key]), None):
        raise section[twice].error(f"{RAY_KEY} is given too. Write the rules one way or the other.")
    return rules | _read_ray_strategy(section[RAY_KEY], has_roles=not section["roles"].absent)


def _read_ray_strategy(strategies: YamlValue, *, has_roles: bool) -> dict[str, Any]:
    """One of Ray's bundles is one node's part of a role. Those are always apart, and as few as can be."""
    rules: dict[str, Any] = {}
    for level, strategy in strategies.mapping().items():
        key = strategy.required(_parse_strategy)
        if level in (RAY_NODE_LABEL, NODE_LEVEL) and key != "pack":
            if key == "spread" and has_roles:
                raise strategy.error("different roles may share a node. To keep them apart, give them whole nodes.")
        elif key in ("pack", "prefer_pack"):
            rules[key] = (*rules.get(key, ()), level)
        elif rules.setdefault(key, level) != level:
            raise strategy.error(f"{quote(rules[key])} has this strategy too. Keep the wider of the two.")
    return rules


def split_levels(cell: str) -> tuple[str, ...]:
    """From 'pod+rack'."""
    return tuple(map(parse_name, cell.split(_LEVEL_SEPARATOR))) if cell else ()


def rule_cells(placement: Placement) -> dict[str, Any]:
    """The fields of a TraceJob."""
    return {
        "pack": _LEVEL_SEPARATOR.join(listed_levels(placement.pack)),
        "group": placement.group or 0,
        "prefer_pack": _LEVEL_SEPARATOR.join(listed_levels(placement.prefer_pack)),
        "spread": placement.spread or "",
        "prefer_spread": placement.prefer_spread or "",
        "spares": placement.spares,
    }


def parse_roles(cell: str) -> tuple[tuple[Role, Placement], ...]:
    """From 'trainer gpus=64 pack=rack; rollout gpus=16'."""
    entries = [words for entry in cell.split(";") if (words := entry.split())]
    check_role_names([name for name, *_ in entries])
    return tuple(_parse_role(name, settings) for name, *settings in entries)


def _parse_role(name: str, settings: list[str]) -> tuple[Role, Placement]:
    data: dict[str, object] = {}
    for setting in settings:
        key, _, value = setting.partition("=")
        if not value or key in data:
            raise InputError(f"{name}: {quote(setting)} must be given once, with a value, as in 'trainer gpus=8'.")
        data[key] = split_levels(value) if key in ("pack", "prefer_pack") else value
    section = from_data(data, name).only(*SIZE_KEYS, *RULE_KEYS)
    size = {key: value for key, value in read_size(section).items() if value is not None}
    size["gpus"] = section["gpus"].required(parse_count)
    return Role(name=name, **size), Placement(**read_rules(section))


def write_roles(roles: tuple[tuple[Role, Placement], ...]) -> str:
    entries = []
    for role, placement in roles:
        size = {key: getattr(role, key) for key in SIZE_KEYS} | {"memory": role.memory and write_memory(role.memory)}
        given = [f"{key}={value}" for key, value in (size | rule_cells(placement)).items() if value or key == "gpus"]
        entries.append(" ".join([role.name, *given]))
    return "; ".join(entries)
