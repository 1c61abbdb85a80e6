"""`rota size predict`."""

import sys
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota._cli.common import AsJson, parsed
from rota._cli.size.flags import (
    BatchFlags,
    CardFlags,
    LayoutFlags,
    ModelFlags,
    NetworkFlags,
    PilotPath,
    calibrated,
    option,
    parse_size,
    sizing_command,
)
from rota._cli.terminal import print_json
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._sizing.constants import Constants
    from rota._sizing.machines import Hardware
    from rota._sizing.prediction import Prediction
    from rota._sizing.training import Batch, Shape

_WORTH_TUNING = 0.95  # of the step


@sizing_command
def predict(
    *,
    runs: Annotated[
        Path | None, typer.Argument(metavar="[RUNS.csv]", help="A table of runs, in place of flags.")
    ] = None,
    gpus: Annotated[str | None, option("N", "Cards in the job.")] = None,
    nodes: Annotated[str | None, option("N", "The same in whole nodes.")] = None,
    model: ModelFlags,
    batch: BatchFlags,
    layout: LayoutFlags,
    cards: CardFlags,
    network: NetworkFlags,
    pilot: PilotPath = None,
    as_json: AsJson = False,
) -> None:
    """Predict a training step: its time, where that goes, and the memory of each card.

    For example: rota size predict --model llama3-70b --gpu H100 --gpus 256 --batch-tokens 4M

    What you leave out of the layout is chosen for the fastest step that fits. A bandwidth needs its unit, Gb/s for
    bits or GB/s for bytes. Given RUNS.csv, this prints its rows with predicted_step_s added.
    """
    if runs is not None:
        sizes = {"--gpus": gpus, "--nodes": nodes, "--pilot": pilot}
        given = [flag for group in (model, batch, layout, cards, network) for flag in group.given()]
        given += [flag for flag, value in sizes.items() if value is not None]
        if unused := [flag for flag in given if flag != "--catalogue"]:
            raise InputError(
                f"{runs} describes each run itself, so {unused[0]} would not count. Give the table or flags."
            )
        _predict_table(runs, cards, as_json)
        return

    from rota._cli.size.predict_views import Answer, print_answer
    from rota._sizing.placement import advise

    found = model.find()
    work, fixed = batch.batch(found), layout.fixed()
    hardware, constants = calibrated(cards, network, pilot)
    count = _card_count(parsed("--gpus", gpus, parse_size), parsed("--nodes", nodes, parse_size), fixed, hardware)
    best, *others = _predictions(found.shape, work, count, hardware, constants, fixed)
    notes = [*found.notes, *_hardware_notes(cards, network, pilot, hardware, best)]
    notes += _tuning_notes(found.shape, work, hardware, constants, fixed, best)
    advice = advise(found.shape, work, best.layout, hardware, constants)
    answer = Answer(found, work, hardware, best, others, advice, notes)
    if as_json:
        print_json(answer)
    else:
        print_answer(answer)


def _predict_table(path: Path, cards: CardFlags, as_json: bool) -> None:
    from rota._cli.size.predict_views import plain_prediction
    from rota._sizing.equipment import named_hardware
    from rota._sizing.runs import PREDICTED, predict_runs, read_runs

    hardware_of = partial(named_hardware, cards.catalogue())
    if as_json:
        runs = read_runs(path, hardware_of)
        print_json(
            {**run.cells, PREDICTED: run.prediction.step_s, "prediction": plain_prediction(run.prediction)}
            for run in runs
        )
    else:
        sys.stdout.write(predict_runs(path, hardware_of))


def _card_count(gpus: int | None, nodes: int | None, fixed: dict[str, Any], hardware: "Hardware") -> int:
    from rota._sizing.search import MOST_GPUS
    from rota._sizing.training import DEGREES

    if nodes is not None:
        in_nodes = nodes * hardware.gpus_per_node
        if gpus not in (None, in_nodes):
            raise InputError(
                f"--gpus is {gpus}, but --nodes {nodes} of {hardware.gpus_per_node} cards hold {in_nodes}."
            )
        gpus = in_nodes
    least = prod(fixed.get(degree, 1) for degree in DEGREES)
    if gpus is None and "data" not in fixed:
        raise InputError("Give the size of the job: --gpus, --nodes, or a layout with --dp.")
    gpus = gpus or least
    if gpus > MOST_GPUS:
        raise InputError(f"{gpus:,} cards are more than the limit of {MOST_GPUS:,}.")
    if gpus % least:
        raise InputError(f"The layout's dp x tp x pp x cp is {least:,}, which does not divide the {gpus:,} cards.")
    return int(gpus)


def _predictions(
    shape: "Shape", batch: "Batch", gpus: int, hardware: "Hardware", constants: "Constants", fixed: dict[str, Any]
) -> list["Prediction"]:
    """The best first. A layout whose split and memory settings are all given is predicted even if it does not fit."""
    from rota._sizing import step
    from rota._sizing.search import best_layouts, search
    from rota._sizing.training import DEGREES, Layout

    group = prod(fixed.get(degree, 1) for degree in DEGREES[1:])
    as_given = replace(Layout(data=gpus // group), **fixed)
    whole = as_given.gpus == gpus and ("data" in fixed or {"tensor", "pipeline"} <= fixed.keys())
    if whole:
        as_given.check(shape, batch)
    for tight in (False, True):
        if fitting := best_layouts(shape, batch, gpus, hardware, constants, fixed=fixed, tight=tight):
            return fitting
    if whole and {"sharding", "recompute", "micro_batch"} <= fixed.keys():
        return [step.predict(shape, batch, as_given, hardware, constants)]
    return search(shape, batch, gpus, hardware, constants, fixed=fixed)  # which says what would fit


def _tuning_notes(
    shape: "Shape",
    batch: "Batch",
    hardware: "Hardware",
    constants: "Constants",
    fixed: dict[str, Any],
    best: "Prediction",
) -> list[str]:
    from rota._sizing.search import best_layouts
    from rota._sizing.units import format_seconds

    return [
        f"A framework tuned for memory could take {format_seconds(tuned.step_s)} with {tuned.layout}."
        for tuned in best_layouts(shape, batch, best.layout.gpus, hardware, constants, keep=1, fixed=fixed, tight=True)
        if tuned.memory.tight and tuned.step_s < _WORTH_TUNING * best.step_s
    ]


def _hardware_notes(
    cards: CardFlags, network: NetworkFlags, pilot: Path | None, hardware: "Hardware", best: "Prediction"
) -> list[str]:
    catalogue = cards.catalogue()
    card = catalogue.card(hardware.card.name)
    notes = [f"{card.name}: {card.note}"] if card.note else []
    if best.layout.gpus > hardware.gpus_per_node and not (network.network or hardware.network.measured_gb_s):
        notes.append(f"The network is assumed to be that of {card.node}. --network gives yours.")
    if pilot is not None:
        notes.append(f"Calibrated by {pilot}.")
    return notes
