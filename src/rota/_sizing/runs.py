"""A table of training runs: read it, predict each row, and write it back with the predictions."""

from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass, field, make_dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from rota._errors import InputError, quote
from rota._files.spreadsheet import table_text
from rota._files.table_reader import Column, read_table
from rota._files.values import Parser, parse_count, parse_flag, parse_number
from rota._sizing.columns import column_names
from rota._sizing.machines import Hardware, Network, NetworkKind, UnknownFigureError
from rota._sizing.parsers import (
    LAYOUT_PARSERS,
    MOST_SIZE,
    SHAPE_KEYS,
    parse_attention,
    parse_network_kind,
    parse_size,
    shape_from,
)
from rota._sizing.prediction import Prediction
from rota._sizing.step import predict
from rota._sizing.training import Batch, Layout, Recompute, Shape, Sharding

HardwareOf = Callable[[str, int], Hardware]  # from a GPU's name and the cards in a node

PREDICTED = "predicted_step_s"


@dataclass(frozen=True, slots=True)
class Run:
    cells: Mapping[str, str]  # as written, with numbers in plain notation; empty ones are left out
    shape: Shape
    batch: Batch
    hardware: Hardware
    prediction: Prediction


class _Cell(NamedTuple):
    text: str
    value: Any


def _parse_rate(text: str) -> float:
    rate = parse_number(text)
    if 0 < rate < 1e-6:
        raise InputError(f"{quote(text)} is too small to be a bandwidth.")
    return rate


_count_or_zero = partial(parse_count, most=MOST_SIZE)
_REQUIRED = ("gpu", "gpus", "gpus_per_node", "layers", "hidden", "heads", "vocab", "seq", "global_batch")
_SHAPE = (*SHAPE_KEYS, "gated", "head_size", "shared_ffn", "dense_layers")
_NUMBERS: dict[str, Parser[Any]] = {
    **dict.fromkeys((*_REQUIRED[1:], "kv_heads", "ffn", "micro_batch", "tp", "pp", "interleave", "dp"), parse_size),
    **dict.fromkeys(("cp", "ep", "head_size", "expert_ffn"), parse_size),
    **dict.fromkeys(("experts", "experts_per_token", "shared_ffn", "dense_layers"), _count_or_zero),
    "network_gbps": _parse_rate,
    "measured_busbw": _parse_rate,
    "step_s": str,
    PREDICTED: str,
}
_WORDS: dict[str, Parser[Any]] = {
    **dict.fromkeys(("source", "model", "gpu"), str),
    "gated": parse_flag,
    "sequence_parallel": parse_flag,
    "sharding": LAYOUT_PARSERS["sharding"],
    "recompute": LAYOUT_PARSERS["recompute"],
    "attention": parse_attention,
    "network": parse_network_kind,
}
_NAMES = (*_REQUIRED, *(name for name in _WORDS | _NUMBERS if name not in _REQUIRED))


def read_runs(path: str | Path, hardware_of: HardwareOf) -> list[Run]:
    """Every row with its prediction. All that is wrong is raised together, by line and column."""
    runs: list[Run] = []
    names = [*_NAMES, *(name for name in column_names(Path(path), _NAMES, _REQUIRED) if name not in _NAMES)]

    def parse_gpu(name: str) -> str:
        hardware_of(name, 1)  # so that an unknown name is reported with its column
        return name

    def add(row: Any) -> None:
        cells = {name: cell for name, cell in zip(names, vars(row).values(), strict=True) if cell}
        runs.append(_run(cells, hardware_of))

    parsers = _WORDS | _NUMBERS | {"gpu": parse_gpu}
    columns = [
        Column(name, partial(_parse_cell, parsers.get(name, str)), numeric=name in _NUMBERS, field=f"cell_{at}")
        for at, name in enumerate(names)
    ]
    fields = [(column.field, _Cell, field(default=MISSING if column.name in _REQUIRED else None)) for column in columns]
    if not list(read_table(path, make_dataclass("Row", fields), columns, add)):
        raise InputError(f"{path} has a header but no runs.")
    return runs


def predict_runs(path: str | Path, hardware_of: HardwareOf) -> str:
    """The file's rows as CSV, with `predicted_step_s` added."""
    runs = read_runs(path, hardware_of)
    header = column_names(Path(path), _NAMES, _REQUIRED)
    header = header or [name for name in _NAMES if any(name in run.cells for run in runs)]
    names = [name for name in header if name != PREDICTED]
    rows = ([*(run.cells.get(name, "") for name in names), f"{run.prediction.step_s:.6g}"] for run in runs)
    return table_text([*names, PREDICTED], rows)


def _parse_cell(parse: Parser[Any], text: str) -> _Cell:
    return _Cell(text, parse(text))


def _run(cells: Mapping[str, _Cell], hardware_of: HardwareOf) -> Run:
    row = {name: cell.value for name, cell in cells.items()}
    shape = shape_from({name: row[name] for name in _SHAPE if name in row})
    batch = Batch(row["global_batch"], row["seq"], fused_attention=row.get("attention", True))
    network = Network(
        row.get("network_gbps") or None,
        row.get("network", NetworkKind.INFINIBAND),
        measured_gb_s=row.get("measured_busbw") or None,
    )
    hardware = hardware_of(row["gpu"], row["gpus_per_node"])
    hardware = replace(hardware, gpus_per_node=row["gpus_per_node"], network=network)
    try:
        prediction = predict(shape, batch, _layout(row, batch), hardware)
    except UnknownFigureError as error:
        if error.figure == "network.gbit_s":
            raise InputError("the run spans several nodes, so it needs network_gbps or measured_busbw.") from None
        raise InputError(f"{error.description} is not known. Give it in a file of your own (--catalogue).") from None
    return Run({name: cell.text for name, cell in cells.items()}, shape, batch, hardware, prediction)


def _layout(row: Mapping[str, Any], batch: Batch) -> Layout:
    tensor, pipeline, context = (row.get(name, 1) for name in ("tp", "pp", "cp"))
    recompute = row.get("recompute", Recompute.NONE)
    layout = Layout(
        data=row.get("dp", max(1, row["gpus"] // (tensor * pipeline * context))),
        tensor=tensor,
        pipeline=pipeline,
        interleave=row.get("interleave", 1),
        expert=row.get("ep", 1),
        context=context,
        sharding=row.get("sharding", Sharding.NONE),
        recompute=recompute,
        micro_batch=row.get("micro_batch", 1),
        # Sequence parallelism came with selective recomputation, before fused attention became usual.
        sequence_parallel=row.get("sequence_parallel", batch.fused_attention or recompute is Recompute.SELECTIVE),
    )
    if layout.gpus != row["gpus"]:
        degrees = f"{tensor} x {pipeline} x {layout.data} x {context}"
        raise InputError(f"gpus is {row['gpus']}, but tp x pp x dp x cp is {degrees} = {layout.gpus}.")
    return layout
