"""`rota size pilot`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson, parsed
from rota._cli.size.flags import (
    BatchFlags,
    CardFlags,
    LayoutFlags,
    ModelFlags,
    NetworkFlags,
    option,
    parse_size,
    sizing_command,
)
from rota._cli.terminal import note, print_json
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._sizing.machines import Hardware
    from rota._sizing.pilot.inputs import Measurements
    from rota._sizing.pilot.report import PilotReport
    from rota._sizing.pilot.steps import Step


@sizing_command
def pilot(
    model: ModelFlags,
    batch: BatchFlags,
    layout: LayoutFlags,
    cards: CardFlags,
    network: NetworkFlags,
    files: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[FILE]...", help="Output of nccl-tests or `topo -m`, or a table of gpus and step_s."),
    ] = None,
    step: Annotated[
        list[str] | None, option("GPUS=TIME", "A measured step, such as 16=2.4s, or 16=2.4s@512 with its batch.")
    ] = None,
    batch_per_gpu: Annotated[str | None, option("SEQUENCES", "For a global batch that grew with the cards.")] = None,
    out: Annotated[Path | None, option("FILE", "Save the calibration, for the --pilot of predict and design.")] = None,
    as_json: AsJson = False,
) -> None:
    """Calibrate the model from a pilot's measurements, apply the doubling test, and look for unused links."""
    from rota._cli.size.pilot_views import print_report
    from rota._sizing.pilot.calibration import write_calibration
    from rota._sizing.pilot.inputs import read_measurements
    from rota._sizing.pilot.steps import parse_step

    if not files and not step:
        raise InputError("Give the output of nccl-tests or of `nvidia-smi topo -m`, or step times (--step 16=2.4s).")
    found = read_measurements(files or ())
    found.steps += (each for text in step or () if (each := parsed("--step", text, parse_step)))
    if found.run_tables:
        figures = set(cards.given()) - {"--catalogue"}
        if others := [*model.given(), *batch.given(), *layout.given(), *sorted(figures)]:
            raise InputError(f"{found.run_tables[0]} says what ran, and on what. Leave out {others[0]}.")
        if found.steps or batch_per_gpu or len(found.run_tables) > 1:
            raise InputError(f"Put all the step times and their batches in {found.run_tables[0]}.")
        report = _assess_run_table(found, cards, network)
    else:
        found.steps = _with_batches(found.steps, model, batch, batch_per_gpu)
        report = _assess(found, model, batch, layout, cards, network)
    if out:
        if not report.determined:
            raise InputError(f"These measurements determine no figure, so {out} was not written. Run without --out.")
        write_calibration(report.calibration, out)
    (print_json if as_json else print_report)(report)
    if out:
        note(f"Saved the calibration. Give `--pilot {out}` to `rota size predict` or `rota size design`.")


def _with_batches(steps: list["Step"], model: ModelFlags, batch: BatchFlags, per_gpu: str | None) -> list["Step"]:
    from rota._files.values import parse_number
    from rota._sizing.pilot.steps import merged

    if per_gpu is not None and (batch.global_batch or batch.batch_tokens):
        raise InputError("Give a global batch that stayed the same, or --batch-per-gpu, not both.")
    sequences = parsed("--global-batch", batch.global_batch, parse_size)
    if batch.batch_tokens and model.given():
        sequences = batch.batch(model.find()).sequences
    return merged(steps, sequences, parsed("--batch-per-gpu", per_gpu, partial(parse_number, least=0.0001, most=1e6)))


def _assess(
    found: "Measurements",
    model: ModelFlags,
    batch: BatchFlags,
    layout: LayoutFlags,
    cards: CardFlags,
    network: NetworkFlags,
) -> "PilotReport":
    from rota._sizing.pilot.calibration import Calibration
    from rota._sizing.pilot.fitting import MeasuredJob
    from rota._sizing.pilot.report import assess
    from rota._sizing.pilot.testbed import card_named_in, testbed_of

    catalogue = cards.catalogue()
    named = card_named_in(found.runs, catalogue)
    card = cards.card(catalogue, named.name if named else None) if cards.gpu or named else None
    testbed = testbed_of(found, catalogue, card, parsed("--gpus-per-node", cards.gpus_per_node, parse_size))
    job = None
    if model.given() or layout.given():
        if not found.steps:
            raise InputError("A model or a layout is of use only with step times, such as --step 16=2.4s.")
        trained = model.find()
        seen = Calibration(gpus_per_node=testbed.gpus_per_node, bus_kind=testbed.bus_kind, bus_cards=testbed.bus_cards)
        hardware = network.applied(cards.hardware(catalogue, card.name if card else None, calibration=seen))
        if sequences := found.steps[0].global_batch:
            batch = replace(batch, global_batch=str(sequences), batch_tokens=None)
        job = MeasuredJob(trained.shape, batch.batch(trained), layout.fixed(), hardware)
    report = assess(found, testbed, _given_figures(cards, network), job)
    if card and named and named.name != card.name:
        return replace(report, notes=[*report.notes, f"nccl-tests ran on {named.name}, but --gpu is {card.name}."])
    return report


def _assess_run_table(found: "Measurements", cards: CardFlags, network: NetworkFlags) -> "PilotReport":
    from rota._sizing.machines import Card
    from rota._sizing.pilot.report import assess
    from rota._sizing.pilot.run_table import read_run_table
    from rota._sizing.pilot.testbed import testbed_of

    catalogue = cards.catalogue()
    found.steps, job = read_run_table(found.run_tables[0], catalogue)
    hardware = network.applied(job.hardware)
    testbed = testbed_of(found, catalogue, catalogue.card(hardware.card.name), hardware.gpus_per_node)
    links = replace(hardware, card=Card("", None, None, None))  # the card's figures are the catalogue's
    return assess(found, testbed, links, replace(job, hardware=hardware))


def _given_figures(cards: CardFlags, network: NetworkFlags) -> "Hardware":
    """What the flags say of the card, the bus and the network, and nothing from the catalogue."""
    from rota._sizing.machines import Bus, BusKind, Card, Hardware, Network
    from rota._sizing.units import parse_bandwidth, parse_bytes, parse_flops, parse_latency

    peak, memory = parsed("--flops", cards.flops, parse_flops), parsed("--memory", cards.memory, parse_bytes)
    memory_rate = parsed("--memory-bandwidth", cards.memory_bandwidth, parse_bandwidth)
    card = Card("", peak and peak / 1e12, memory and memory / 2**30, memory_rate and memory_rate / 1e9)
    rate = parsed("--bus-busbw", cards.bus_busbw, parse_bandwidth)
    latency = parsed("--bus-latency", cards.bus_latency, parse_latency)
    bus = Bus(BusKind.SWITCHED, 1, None, latency, rate and rate / 1e9)
    return network.applied(Hardware(card, 1, bus, Network(None)))
