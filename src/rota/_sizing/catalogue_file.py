"""Reads Rota's catalogue, and lays the user's files over it figure by figure."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from importlib import resources
from pathlib import Path
from typing import Any, get_args

from rota._errors import quote
from rota._files.values import Parser, one_of, parse_flag, parse_integer, parse_name
from rota._files.yaml_problems import all_problems, read_each
from rota._files.yaml_reader import YamlValue, parse_yaml, read_yaml
from rota._home import Home
from rota._sizing import units
from rota._sizing.catalogue import (
    Adapter,
    BusKind,
    Card,
    Catalogue,
    Cooling,
    Entry,
    Figure,
    Node,
    Protocol,
    Switch,
    find_entry,
    plain_name,
)

VERSION = 1
FILE_NAME = "catalogue.yaml"

_parse_count = partial(parse_integer, least=1, most=100_000)
parse_bus_kind: Parser[BusKind] = one_of({word: word for word in get_args(BusKind)}, "kind of bus")
_parse_protocol = one_of({word: word for word in get_args(Protocol)}, "protocol")

PARSERS: Mapping[type[Entry], Mapping[str, Callable[[str], object]]] = {
    Card: {
        "bf16": units.parse_flops,
        "matmul": units.parse_flops,
        "memory": units.parse_bytes,
        "memory_bandwidth": units.parse_bandwidth,
        "power": units.parse_power,
        "bus": parse_name,
        "bus_kind": parse_bus_kind,
        "bus_bandwidth": units.parse_bus_bandwidth,
        "bus_cards": _parse_count,
        "node": parse_name,
    },
    Node: {
        "cards": _parse_count,
        "adapter": parse_name,
        "adapters": _parse_count,
        "power": units.parse_power,
        "rack_units": _parse_count,
        "cooling": one_of({word: word for word in get_args(Cooling)}, "kind of cooling"),
        "rack_nodes": _parse_count,
        "rack_power": units.parse_power,
    },
    Adapter: {"protocols": _parse_protocol, "speed": units.parse_bandwidth},
    Switch: {
        "protocol": _parse_protocol,
        "ports": _parse_count,
        "speed": units.parse_bandwidth,
        "sharp": parse_flag,
        "power": units.parse_power,
        "rack_units": _parse_count,
    },
}
_LISTS = {"protocols"}
_KIND_BY_REFERENCE: Mapping[str, type[Entry]] = {"node": Node, "adapter": Adapter}


def load_catalogue(paths: Sequence[Path] = ()) -> Catalogue:
    """Rota's figures, then those of catalogue.yaml in ROTA_HOME, then those of each path. The last to give one wins."""
    at_home = Home.locate().path / FILE_NAME
    return read_catalogue([*([at_home] if at_home.exists() else []), *paths])


def read_catalogue(paths: Sequence[Path] = ()) -> Catalogue:
    """Like load_catalogue, but takes nothing from ROTA_HOME."""
    drafts: dict[type[Entry], list[_Draft]] = {kind: [] for kind in PARSERS}
    for document in (_built_in(), *map(read_yaml, paths)):
        _lay_over(drafts, document)
    entries: dict[type[Entry], dict[str, Any]] = {
        kind: {draft.name: draft.entry(kind, others) for draft in others} for kind, others in drafts.items()
    }
    for draft in (draft for others in drafts.values() for draft in others):
        for key, kind in _KIND_BY_REFERENCE.items():
            if given := draft.given.get(key):
                find = partial(find_entry, entries=list(entries[kind].values()), noun=kind.noun)
                given.place.parse(given.figure.text, find)
    return Catalogue(entries[Card], entries[Node], entries[Adapter], entries[Switch])


@cache
def _built_in() -> YamlValue:
    return parse_yaml(resources.files(__package__).joinpath(FILE_NAME).read_text(encoding="utf-8"), "Rota's catalogue")


@dataclass(frozen=True, slots=True)
class _Given:
    value: object
    figure: Figure
    place: YamlValue


@dataclass(slots=True)
class _Draft:
    """An entry, as far as the files so far have described it."""

    name: str
    aliases: list[str] = field(default_factory=list)
    note: str = ""
    like: YamlValue | None = None
    given: dict[str, _Given] = field(default_factory=dict)

    def answers_to(self, name: str) -> bool:
        return plain_name(name) in map(plain_name, (self.name, *self.aliases))

    def entry(self, kind: type[Entry], others: list["_Draft"]) -> Entry:
        given = self._with_inherited(kind, others)
        values: dict[str, Any] = {key: each.value for key, each in given.items()}
        figures = {key: given[key].figure for key in PARSERS[kind] if key in given}
        return kind(name=self.name, aliases=tuple(self.aliases), note=self.note, figures=figures, **values)

    def _with_inherited(self, kind: type[Entry], others: list["_Draft"]) -> dict[str, _Given]:
        line = [self]
        while (like := line[-1].like) is not None:
            names = [Entry(name=other.name, aliases=tuple(other.aliases)) for other in others]
            parent = others[names.index(like.required(partial(find_entry, entries=names, noun=kind.noun)))]
            if any(parent is each for each in line):
                raise like.error(f"this leads back to {parent.name}. An entry cannot be like itself.")
            line.append(parent)
        return {key: given for draft in reversed(line) for key, given in draft.given.items()}


@all_problems()
def _lay_over(drafts: dict[type[Entry], list[_Draft]], document: YamlValue) -> None:
    document.check_version(VERSION)
    document.only("version", "sources", *(kind.section for kind in PARSERS))
    sources = {key: value.required(str) for key, value in document["sources"].mapping().items()}
    for kind, known in drafts.items():
        for written, body in document[kind.section].mapping().items():
            name = body.parse(written, parse_name)
            draft = next((each for each in known if each.answers_to(name)), None)
            if draft is None:
                known.append(draft := _Draft(name))
            _fill(draft, body.only(*PARSERS[kind], "aliases", "like", "source", "note"), kind, sources)
            for value in body["aliases"].sequence():
                alias = value.required(parse_name)
                if owner := next((each for each in known if each is not draft and each.answers_to(alias)), None):
                    raise value.error(f"{quote(alias)} already means {owner.name}.")
                draft.aliases.append(alias)


def _fill(draft: _Draft, body: YamlValue, kind: type[Entry], sources: Mapping[str, str]) -> None:
    draft.note = body["note"].optional(str, draft.note)
    if not body["like"].absent:
        draft.like = body["like"]
    entry_source = body["source"].optional(str, body.node.source)

    def read_figure(key: str) -> tuple[str, _Given]:
        place, source, note = body[key], entry_source, ""
        if place.is_mapping:
            place.only("value", "source", "note")
            place, source, note = place["value"], place["source"].optional(str, source), place["note"].optional(str, "")
        items = place.sequence() if key in _LISTS else [place]
        values = tuple(item.required(PARSERS[kind][key]) for item in items)
        figure = Figure(", ".join(item.required(str).strip() for item in items), sources.get(source, source), note)
        return key, _Given(values if key in _LISTS else values[0], figure, place)

    draft.given.update(read_each((key for key in PARSERS[kind] if not body[key].absent), read_figure))
