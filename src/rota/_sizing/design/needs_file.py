"""Reads the questionnaire. docs/reference/sizing-design.md lists its keys."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from rota._errors import InputError, quote
from rota._files.settings import parse_fraction
from rota._files.values import Parser, one_of, parse_flag, parse_integer, parse_name, parse_number
from rota._files.yaml_problems import all_problems, defer
from rota._files.yaml_reader import YamlValue, read_yaml
from rota._model.units import HOUR, MINUTE, parse_duration
from rota._sizing import parsers, units
from rota._sizing.catalogue import Catalogue
from rota._sizing.design.growth import parse_growth
from rota._sizing.design.needs import Chassis, Cooling, ExistingNetwork, ExistingStorage, Needs, Serving, Site, Training
from rota._sizing.design.sizes import MOST_NODES
from rota._sizing.inference.service import Service, Split, parse_bits, parse_target
from rota._sizing.models import Model, find_model
from rota._sizing.parsers import parse_size
from rota._sizing.training import Batch

VERSION = 1

_HARDWARE_KEYS = (
    *("gpu", "gpus_per_node", "nodes", "growth", "node_power", "node_rack_units", "between_islands"),
    *("network", "adapter", "adapters_per_node", "oversubscription", "sharp"),
)
_TRAINING_KEYS = (
    *("tokens", "within", "tokens_per_second", "seq", "global_batch", "batch_tokens", "attention", "layout"),
    *("data", "checkpoint_every", "checkpoint_pause", "checkpoints_kept", "availability"),
)
_INFERENCE_KEYS = (
    *("prompt", "output", "requests_per_second", "first_token", "between_tokens", "headroom", "weights", "cache"),
    *("disaggregate", "layout", "load_within"),
)
_parse_few = partial(parse_integer, least=1, most=128)
_parse_cooling = one_of({each.value: each for each in Cooling} | {"rear door": Cooling.REAR_DOOR}, "kind of cooling")


def read_needs(path: Path, catalogue: Catalogue) -> Needs:
    return needs_from(read_yaml(path), catalogue)


@all_problems()
def needs_from(document: YamlValue, catalogue: Catalogue) -> Needs:
    document.check_version(VERSION)
    document.only("version", "name", "model", "training", "inference", "hardware", "site", "existing")
    if document["training"].absent == document["inference"].absent:
        raise document.error("describe the workload under either training or inference, and not both.")
    model, hardware = _read_model(document["model"]), document["hardware"].only(*_HARDWARE_KEYS)
    nodes = hardware["nodes"].optional(partial(parse_integer, least=1, most=MOST_NODES), None)
    work: Training | Serving
    if document["inference"].absent:
        work = _read_training(document["training"].only(*_TRAINING_KEYS), model, sized=nodes is not None)
    else:
        work = _read_serving(document["inference"].only(*_INFERENCE_KEYS), model, sized=nodes is not None)
    existing = document["existing"].only("network", "storage")
    return Needs(
        name=document["name"].optional(parse_name, "cluster"),
        model=model,
        model_argument=None if document["model"].is_mapping else _model_text(document["model"]),
        work=work,
        card=_asked(hardware["gpu"], "the card, such as H100").required(catalogue.card),
        chassis=Chassis(
            most_gpus=hardware["gpus_per_node"].optional(_parse_few, None),
            power=hardware["node_power"].optional(units.parse_power, None),
            rack_units=hardware["node_rack_units"].optional(_parse_few, None),
            most_adapters=hardware["adapters_per_node"].optional(_parse_few, None),
            adapter=hardware["adapter"].optional(catalogue.adapter, None),
            between_islands=hardware["between_islands"].optional(units.parse_bus_bandwidth, None),
        ),
        nodes=nodes,
        growth=hardware["growth"].optional(parse_growth, 1.0),
        network_kind=hardware["network"].optional(parsers.parse_network_kind, None),
        oversubscription=hardware["oversubscription"].optional(units.parse_oversubscription, 1.0),
        sharp=hardware["sharp"].optional(parse_flag, False),
        site=_read_site(document["site"]),
        existing_network=None if existing["network"].absent else _read_network(existing["network"]),
        existing_storage=None if existing["storage"].absent else _read_storage(existing["storage"]),
    )


def _asked(value: YamlValue, what: str) -> YamlValue:
    if value.absent:
        raise value.error(f"give {what}.")
    return value


def _given(section: YamlValue, **parser_by_key: Parser[Any]) -> dict[str, Any]:
    return {key: section[key].required(parse) for key, parse in parser_by_key.items() if not section[key].absent}


def _read_model(value: YamlValue) -> Model:
    _asked(value, "a preset such as llama3-70b, a config.json, a size such as 30B, or a shape")
    if not value.is_mapping:
        return value.parse(_model_text(value), find_model)
    value.only(*parsers.SHAPE_KEYS, "gated")
    for key in parsers.REQUIRED_SHAPE_KEYS:
        _asked(value[key], f"the model's {key}")
    stated = _given(value, **dict.fromkeys(parsers.SHAPE_KEYS, parse_size), gated=parse_flag)
    return Model("your model", value.parse("", lambda _: parsers.shape_from(stated)))


def _model_text(value: YamlValue) -> str:
    """A path is relative to the questionnaire."""
    text = value.required(str)
    beside = Path(value.node.source).parent / text
    with suppress(OSError):  # such as a name that is too long for a file
        if beside.exists():
            return str(beside)
    return text


def _read_training(section: YamlValue, model: Model, *, sized: bool) -> Training:
    tokens = section["tokens"].optional(units.parse_amount, None)
    within = section["within"].optional(_parse_time, None)
    tokens_s = section["tokens_per_second"].optional(_parse_rate, None)
    layout = section["layout"].only(*parsers.LAYOUT_PARSERS)
    fixed = parsers.layout_fields(_given(layout, **parsers.LAYOUT_PARSERS))
    if within and tokens_s:
        raise section["tokens_per_second"].error("give this or training.within, not both.")
    if within:
        _asked(section["tokens"], "the tokens to train on within that time, such as 2T")
    if not (within or tokens_s or sized or fixed.keys() >= {"data", "tensor", "pipeline"}):
        defer(section.error("give a target (tokens and within, or tokens_per_second), or fix hardware.nodes."))
    return Training(
        batch=_read_batch(section, model),
        tokens=tokens,
        within=within,
        tokens_s=tokens_s,
        data=section["data"].optional(units.parse_bytes, None),
        checkpoint_every=section["checkpoint_every"].optional(_parse_time, HOUR),
        checkpoint_pause=section["checkpoint_pause"].optional(_parse_time, None),
        checkpoints_kept=section["checkpoints_kept"].optional(parse_size, 3),
        availability=section["availability"].optional(units.parse_share, 1.0),
        layout=fixed,
    )


def _read_batch(section: YamlValue, model: Model) -> Batch:
    if (length := section["seq"].optional(parse_size, model.length)) is None:
        raise section["seq"].error("give the tokens in a training sequence, such as 4096.")
    if section["global_batch"].absent == section["batch_tokens"].absent:
        raise section.error("give one step's batch as either global_batch, in sequences, or batch_tokens, such as 4M.")
    sequences = section["global_batch"].optional(parse_size, None) or parsers.roundest(
        section["batch_tokens"].required(units.parse_amount) / length
    )
    return Batch(sequences, length, section["attention"].optional(parsers.parse_attention, True))


def _read_serving(section: YamlValue, model: Model, *, sized: bool) -> Serving:
    if not sized:
        _asked(section["requests_per_second"], "a target, or fix hardware.nodes")
    stated = {
        "prompt": _asked(section["prompt"], "the mean tokens in a prompt").required(parse_size),
        "output": _asked(section["output"], "the mean tokens in an answer").required(parse_size),
        "requests_s": section["requests_per_second"].optional(_parse_rate, None),
        "first_token_s": section["first_token"].optional(parse_target, None),
        "between_tokens_s": section["between_tokens"].optional(parse_target, None),
        "headroom": section["headroom"].optional(parse_fraction, None),
        "weight_bits": section["weights"].optional(parse_bits, None),
        "cache_bits": section["cache"].optional(parse_bits, None),
        "apart": section["disaggregate"].optional(parse_flag, None),
    }
    given: dict[str, Any] = {name: value for name, value in stated.items() if value is not None}
    layout, split = section["layout"].only("tp", "pp", "ep"), None
    if not layout.absent:
        split = fixed = Split(*(layout[key].optional(parse_size, 1) for key in ("tp", "pp", "ep")))
        layout.parse("", lambda _: fixed.check(model.shape))
    service = section.parse("", lambda _: Service(**given))
    return Serving(service, split, section["load_within"].optional(_parse_time, 10 * MINUTE))


def _read_site(section: YamlValue) -> Site:
    parser_by_key: dict[str, Parser[Any]] = {
        "rack_power": units.parse_power,
        "cooling": _parse_cooling,
        "rack_units": _parse_few,
        "racks": parse_size,
        "power": units.parse_power,
    }
    site = Site(**_given(section.only(*parser_by_key), **parser_by_key))
    if site.racks:
        _asked(section["rack_power"], "what one rack can supply and cool, as site.racks is a limit")
    return site


def _read_network(section: YamlValue) -> ExistingNetwork:
    section.only("kind", "speed", "ports_per_node", "free_ports", "oversubscription", "share")
    optional = _given(
        section,
        ports_per_node=_parse_few,
        free_ports=partial(parse_integer, least=0),
        oversubscription=units.parse_oversubscription,
        share=units.parse_share,
    )
    return ExistingNetwork(
        _asked(section["kind"], "infiniband, roce, or ethernet for TCP").required(parsers.parse_network_kind),
        _asked(section["speed"], "one port's speed, such as 25Gb/s").required(units.parse_bandwidth),
        **optional,
    )


def _read_storage(section: YamlValue) -> ExistingStorage:
    section.only("read", "write", "free")
    return ExistingStorage(
        _asked(section["read"], "what all nodes together can read, such as 10GB/s").required(units.parse_bandwidth),
        _asked(section["write"], "what all nodes together can write, such as 5GB/s").required(units.parse_bandwidth),
        section["free"].optional(units.parse_bytes, None),
    )


def _parse_time(text: str) -> float:
    if (seconds := parse_duration(text)) < 1:
        raise InputError(f"{quote(text)} is less than a second.")
    return seconds


def _parse_rate(text: str) -> float:
    """Such as 2.5 or 400k."""
    written = text.strip().removesuffix("/s")
    return units.parse_amount(written) if written[-1:].isalpha() else parse_number(written, least=1e-6, most=1e15)
