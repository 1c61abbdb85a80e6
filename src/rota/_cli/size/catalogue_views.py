"""The catalogue as text and as JSON."""

from collections.abc import Sequence
from typing import Any

from rota._cli.terminal import Cell, Style, Styled, print_fields, print_json, print_line, print_paragraph, print_table
from rota._plain import to_plain
from rota._sizing.catalogue import Adapter, Card, Catalogue, Entry, Node, Switch
from rota._sizing.catalogue_file import PARSERS
from rota._sizing.models import PRESETS, Model
from rota._sizing.units import format_amount

_LISTED_KEYS: dict[type[Entry], Sequence[str]] = {
    Card: ("bf16", "memory", "bus", "bus_bandwidth", "bus_cards", "power"),
    Node: ("cards", "adapters", "adapter", "power", "rack_power", "cooling"),
    Adapter: ("speed", "protocols"),
    Switch: ("ports", "speed", "protocol", "sharp"),
}
_UNIT_BY_KEY = {
    **dict.fromkeys(("bf16", "matmul"), "FLOP/s"),
    **dict.fromkeys(("bus_bandwidth", "speed"), "bytes/s each way"),
    **dict.fromkeys(("power", "rack_power"), "W"),
    "memory": "bytes",
    "memory_bandwidth": "bytes/s",
}


def show_catalogue(catalogue: Catalogue, as_json: bool) -> None:
    by_kind = {kind: [entry for entry in catalogue.entries if type(entry) is kind] for kind in _LISTED_KEYS}
    if as_json:
        sections = {kind.section: list(map(_plain_entry, entries)) for kind, entries in by_kind.items()}
        print_json(sections | {"models": list(map(_plain_model, PRESETS.values()))})
        return
    for kind, entries in by_kind.items():
        keys = _LISTED_KEYS[kind]
        rows = [[entry.name, *(_cell(entry, key) for key in keys)] for entry in entries]
        print_table([word.upper() for word in (kind.noun, *keys)], rows)
        print_line()
    print_table(
        ["MODEL", ">PARAMETERS", ">ACTIVE", ">LAYERS", ">HIDDEN", ">SEQ"], list(map(_model_row, PRESETS.values()))
    )
    print_line()
    print_paragraph("? is not known, and is asked for when needed. `rota size catalogue NAME` shows the sources.")


def show_entry(entry: Entry, as_json: bool) -> None:
    if as_json:
        print_json(_plain_entry(entry))
        return
    also = f" (also {', '.join(entry.aliases)})" if entry.aliases else ""
    print_paragraph(f"{entry.noun} {entry.name}{also}", Style.BOLD)
    print_paragraph(entry.note)
    sources = list(dict.fromkeys(figure.source for figure in entry.figures.values()))
    rows = [
        [key, _cell(entry, key), f"[{sources.index(figure.source) + 1}] {figure.note}"]
        for key, figure in entry.figures.items()
    ]
    print_line()
    print_table(["FIGURE", "VALUE", "SOURCE"], rows)
    print_line()
    for number, source in enumerate(sources, 1):
        print_paragraph(f"[{number}] {source}")
    if gaps := _gaps(entry):
        print_line()
        print_paragraph(
            f"Not known: {', '.join(gaps)}. Add what you know under {entry.section}.{entry.name} in your own catalogue."
        )


def show_model(model: Model, as_json: bool) -> None:
    plain = _plain_model(model)
    if as_json:
        print_json(plain)
        return
    print_line(f"model {plain.pop('name')}", Style.BOLD)
    print_fields([(key, "yes" if value is True else f"{value:,}") for key, value in plain.items() if value])


def _gaps(entry: Entry) -> list[str]:
    return [key for key in PARSERS[type(entry)] if key not in entry.figures and _applies(entry, key)]


def _applies(entry: Entry, key: str) -> bool:
    if isinstance(entry, Card):
        return key != "bus_cards" or entry.bus_kind != "pcie"
    if isinstance(entry, Node):  # power is given for whatever is sold: the node, or the rack
        return key != "power" if entry.rack_nodes else key not in ("rack_nodes", "rack_power")
    return key != "sharp" or not isinstance(entry, Switch) or entry.protocol == "infiniband"


def _cell(entry: Entry, key: str) -> Cell:
    if not (figure := entry.figures.get(key)):
        return Styled("?", Style.YELLOW) if _applies(entry, key) else Styled("-", Style.DIM)
    undirected = key == "speed" and figure.text.endswith("s") and "way" not in figure.text
    return f"{figure.text} each way" if undirected else figure.text


def _model_row(model: Model) -> list[str]:
    shape = model.shape
    active = format_amount(shape.active_parameters) if shape.experts else "-"
    length = f"{model.length:,}" if model.length else "?"
    return [model.name, format_amount(shape.parameters), active, str(shape.layers), f"{shape.hidden:,}", length]


def _plain_entry(entry: Entry) -> dict[str, Any]:
    figures = {
        key: {"value": getattr(entry, key), "unit": _UNIT_BY_KEY.get(key), **to_plain(figure)}
        for key, figure in entry.figures.items()
    }
    about = {"name": entry.name, "kind": entry.noun, "aliases": entry.aliases, "note": entry.note}
    return about | {"figures": figures, "unknown": _gaps(entry)}


def _plain_model(model: Model) -> dict[str, Any]:
    counts = {"parameters": model.shape.parameters, "active_parameters": model.shape.active_parameters}
    return {"name": model.name, **counts, **to_plain(model.shape), "seq": model.length}
