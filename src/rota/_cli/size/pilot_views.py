"""What `rota size pilot` prints."""

from collections.abc import Callable, Sequence
from typing import Any

from rota._api.arrays import write_indexes
from rota._cli.terminal import Cell, Style, Styled, print_fields, print_line, print_paragraph, print_table
from rota._model.units import counted
from rota._sizing.pilot.doubling import NEARLY_HALVED, Doubling, Verdict
from rota._sizing.pilot.report import PilotReport, RunResult, StepResult
from rota._sizing.pilot.testbed import Crossing, Topology
from rota._sizing.units import format_bandwidth, format_bytes, format_seconds

_STYLE_BY_VERDICT = {Verdict.PASSES: Style.GREEN, Verdict.MARGINAL: Style.YELLOW, Verdict.FAILS: Style.RED}
_LINK_BY_CROSSING = {
    Crossing.BUS: "the bus",
    Crossing.HOST: "PCIe, between islands",
    Crossing.NETWORK: "the network",
    Crossing.DOMAINS: "the bus and the network, between domains of several nodes",
}


def _bandwidth(gb_s: float) -> str:
    return format_bandwidth(gb_s * 1e9)


def _hop(microseconds: float) -> str:
    return f"{format_seconds(microseconds / 1e6)} a hop"


_FIGURES: dict[str, tuple[str, Callable[[Any], str]]] = {
    "bus_kind": ("kind of bus", str),
    "bus_cards": ("cards on a bus", str),
    "bus_gb_s": ("bus bandwidth", _bandwidth),
    "bus_latency_us": ("bus latency", _hop),
    "between_islands_gb_s": ("between islands", _bandwidth),
    "bf16_tflops": ("card's peak", "{:,.0f} TFLOP/s".format),
    "memory_gib": ("card's memory", "{:g} GiB".format),
    "memory_gb_s": ("memory bandwidth", "{:,.0f} GB/s".format),
    "network_kind": ("kind of network", str),
    "network_gb_s": ("network, a node", _bandwidth),
    "network_latency_us": ("network latency", _hop),
    "compute_scale": ("compute time", "{:.2f} x the model's".format),
    "traffic_scale": ("collectives' time", "{:.2f} x nccl-tests'".format),
}


def print_report(report: PilotReport) -> None:
    for topology in report.topologies:
        _print_topology(topology)
    for result in report.runs:
        _print_run(result)
    if report.steps:
        _print_steps(report.steps)
    if report.doublings:
        _print_doublings(report.doublings)
    _print_calibration(report)
    if report.notes:
        print_line()
    for sentence in report.notes:
        print_paragraph(f"Note: {sentence}")
    for alarm in report.warnings:
        print_line()
        print_paragraph(f"Warning: {alarm.place}: {alarm.evidence}", Style.YELLOW)
        print_paragraph(alarm.check)


def _print_topology(topology: Topology) -> None:
    print_line(f"Topology in {topology.file}", Style.BOLD)
    links = f", {counted(topology.nvlinks, 'link')} a card" if topology.nvlinks else ""
    islands = " | ".join(map(write_indexes, topology.islands)) if len(topology.islands) > 1 else None
    print_fields(
        [
            ("cards", str(topology.gpus)),
            ("bus", f"{topology.link}{f', {topology.kind}' if topology.kind else ''}{links}"),
            ("islands" if topology.kind else "sockets", islands),
            ("adapters", ", ".join(topology.adapters)),
            ("cards far from any", write_indexes(topology.gpus_far_from_adapters)),
        ]
    )
    print_line()


def _print_run(result: RunResult) -> None:
    run = result.run
    print_line(f"{run.collective or 'A collective'} in {run.place}", Style.BOLD)
    nodes = f" on {counted(result.nodes, 'node')}" if result.nodes else ""
    sizes = [row.size for row in run.rows]
    print_fields(
        [
            ("cards", f"{run.ranks or 'an unknown number'}{f' x {run.gpu}' if run.gpu else ''}{nodes}"),
            ("measures", result.crossing and _LINK_BY_CROSSING[result.crossing]),
            ("transport", ", ".join(run.transports) or (run.network if result.crossing is Crossing.NETWORK else None)),
            ("library", run.version),
            ("sizes", f"{len(sizes)}, from {format_bytes(min(sizes))} to {format_bytes(max(sizes))}"),
            ("peak busbw", f"{run.busbw:.2f} GB/s each way, at {format_bytes(run.peak.size)}"),
            ("latency", format_seconds(run.latency) if run.latency else None),
        ]
    )
    print_line()


def _print_steps(steps: Sequence[StepResult]) -> None:
    columns: dict[str, Callable[[StepResult], str | None]] = {
        ">CARDS": lambda step: str(step.gpus),
        ">BATCH": lambda step: str(step.global_batch or ""),
        ">STEP": lambda step: format_seconds(step.step_s),
        ">COMMUNICATION": lambda step: None if step.communication_share is None else f"{step.communication_share:.0%}",
        ">MODEL": lambda step: format_seconds(step.uncalibrated_s) if step.uncalibrated_s else None,
        ">CALIBRATED": lambda step: format_seconds(step.calibrated_s) if step.calibrated_s else None,
        "LAYOUT": lambda step: step.layout,
    }
    shown = {heading: cell for heading, cell in columns.items() if any(map(cell, steps))}
    print_line("Measured steps", Style.BOLD)
    print_table(list(shown), [[cell(step) or "-" for cell in shown.values()] for step in steps])
    print_line()


def _print_doublings(doublings: Sequence[Doubling]) -> None:
    print_line(f"Doubling test: twice the cards should be at least {NEARLY_HALVED} times as fast", Style.BOLD)
    rows: list[list[Cell]] = [
        [
            f"{each.from_gpus} to {each.to_gpus}",
            "same" if each.same_batch else "changed",
            f"{each.speedup:.2f} x",
            f"{each.per_doubling:.2f} x",
            f"{each.efficiency:.0%}",
            Styled(each.verdict, _STYLE_BY_VERDICT[each.verdict]),
        ]
        for each in doublings
    ]
    print_table(["CARDS", "BATCH", ">THROUGHPUT", ">EACH DOUBLING", ">EFFICIENCY", "VERDICT"], rows)
    print_line()


def _print_calibration(report: PilotReport) -> None:
    rows: list[list[Cell]] = [
        [f"  {label}", show(getattr(report.calibration, key)), Styled(report.determined[key], Style.DIM)]
        for key, (label, show) in _FIGURES.items()
        if key in report.determined
    ]
    if rows:
        print_line("Determined", Style.BOLD)
        print_table([], rows)
    if report.undetermined:
        if rows:
            print_line()
        print_line("Not determined, and left to the catalogue or the model", Style.BOLD)
        print_fields([(label, report.undetermined.get(key)) for key, (label, _) in _FIGURES.items()])
