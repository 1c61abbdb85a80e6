"""From a pilot's measurements to all that `rota size pilot` says of them."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rota._plain import to_plain
from rota._sizing.compute import model_flops
from rota._sizing.machines import Hardware, NetworkKind
from rota._sizing.pilot import alarms
from rota._sizing.pilot.alarms import Alarm, Symptom
from rota._sizing.pilot.calibration import Calibration
from rota._sizing.pilot.doubling import Doubling, Verdict, doublings, lost_shares
from rota._sizing.pilot.findings import Findings
from rota._sizing.pilot.fitting import MeasuredJob, fit_steps
from rota._sizing.pilot.inputs import Measurements
from rota._sizing.pilot.links import calibrate_links
from rota._sizing.pilot.nccl_runs import NcclRun
from rota._sizing.pilot.steps import Step
from rota._sizing.pilot.testbed import Crossing, Testbed, Topology

_POOR_FIT = 0.1
_MOSTLY = 0.6


@dataclass(frozen=True, slots=True)
class RunResult:
    run: NcclRun
    nodes: int | None
    crossing: Crossing | None

    def to_dict(self) -> dict[str, Any]:
        run = self.run
        shown = {"nodes": self.nodes, "link": self.crossing, "busbw_gb_s": run.busbw, "latency_s": run.latency}
        plain: dict[str, Any] = to_plain(run)
        rows = plain.pop("rows")
        return plain | shown | {"levelled_off": run.levelled_off, "rows": rows}


@dataclass(frozen=True, slots=True)
class StepResult:
    gpus: int
    global_batch: int | None
    step_s: float
    communication_share: float | None
    layout: str | None = None  # this and the rest need a model
    uncalibrated_s: float | None = None
    calibrated_s: float | None = None


@dataclass(frozen=True, slots=True)
class PilotReport:
    topologies: Sequence[Topology]
    runs: Sequence[RunResult]
    steps: Sequence[StepResult]
    doublings: Sequence[Doubling]
    calibration: Calibration
    determined: Mapping[str, str]  # the basis of each figure
    undetermined: Mapping[str, str]  # how to get each of the others
    warnings: Sequence[Alarm]
    notes: Sequence[str]


def assess(found: Measurements, testbed: Testbed, given: Hardware, job: MeasuredJob | None) -> PilotReport:
    """`given` holds only what the user says of the hardware, since a pilot is seldom on the reference network."""
    network, steps = given.network, found.steps
    findings = Findings(
        Calibration(gpu=testbed.card.name if testbed.card else None, gpus_per_node=testbed.gpus_per_node)
    )
    calibrate_links(findings, found.runs, testbed)
    _take_given(findings, given)
    findings.lack("compute_scale", "Give step times, with --model and the layout that they ran in.")
    warnings = list(alarms.topology_alarms(testbed))
    for run in found.runs:
        warnings += alarms.run_alarms(run, testbed, network, found.runs)
        findings.notes += (f"{run.place}: {note}" for note in _run_notes(run, testbed))
    check = "Look above it in the log for an error. A test that hangs often has the wrong NCCL_SOCKET_IFNAME."
    warnings += (Alarm(Symptom.NO_RESULTS, place, "This run printed no result.", check) for place in found.empty_runs)
    measured = findings.calibration
    if job and fit_steps(findings, steps, job):
        results = [_modelled(step, job, findings.calibration) for step in steps]
        warnings += alarms.fitted_link_alarms(measured, findings.calibration, testbed, network)
        warnings += _fit_alarms(results)
        findings.notes.append("Communication is the measured step less the model's compute and bubble.")
    else:
        results = _unmodelled(steps, findings)
    if job:
        warnings += _speed_alarms(steps, job)
    tests = doublings(steps)
    findings.notes += _hollow_passes(tests, results)
    return PilotReport(
        topologies=testbed.topologies,
        runs=[RunResult(run, testbed.nodes(run), testbed.crossing(run)) for run in found.runs],
        steps=results,
        doublings=tests,
        calibration=findings.calibration,
        determined=findings.basis_by_key,
        undetermined=findings.remedy_by_key,
        warnings=warnings,
        notes=findings.notes,
    )


def _take_given(findings: Findings, given: Hardware) -> None:
    bus, network = given.bus, given.network
    values = {
        "bf16_tflops": given.card.tflops,
        "memory_gib": given.card.memory_gb,
        "memory_gb_s": given.card.memory_gb_s,
        "bus_gb_s": bus.measured_gb_s,
        "bus_latency_us": bus.latency_s and bus.latency_s * 1e6,
        "network_kind": network.kind is not NetworkKind.INFINIBAND and network.kind,
        "network_gb_s": network.measured_gb_s,
        "network_latency_us": network.latency_s and network.latency_s * 1e6,
    }
    for key, value in values.items():
        if value:
            findings.determine(key, value, "as given")


def _run_notes(run: NcclRun, testbed: Testbed) -> Iterator[str]:
    yield from run.notes
    crossing = testbed.crossing(run)
    if not run.finished:
        yield f"It ends early, after the row for {run.rows[-1].size:,} bytes."
    if run.groups > 1:
        yield f"{run.groups} groups ran side by side. The figures are one group's."
    if not run.is_ring and run.ranks != 1:
        yield "Only an all-reduce, all-gather or reduce-scatter with large sizes is used to calibrate."
    elif run.ranks is None:
        yield "It does not show how many cards ran, so it is not used. Keep the list of ranks."
    elif crossing is None and run.ranks != 1:
        yield "It names no hosts, so it is not used. Give --gpus-per-node."
    if crossing is Crossing.HOST:
        cards, bus = testbed.bus_cards, testbed.bus_name
        yield f"It spans islands of {cards} cards, so it ran at the speed of PCIe, not of {bus}."
    if run.gpu_direct is False and not alarms.uses_sockets(run):
        yield (
            "GPUDirect RDMA was off, so data passed through the host's memory. Check nvidia-peermem, "
            "NCCL_NET_GDR_LEVEL, and that each card's adapter is near it."
        )


def _modelled(step: Step, job: MeasuredJob, calibration: Calibration) -> StepResult:
    prediction = job.predict(step, calibration)
    without_traffic_s = prediction.step_s - prediction.bus_s - prediction.network_s
    share = max(0.0, 1 - without_traffic_s / step.step_s) if step.gpus > 1 else 0.0
    before = job.uncalibrated_s(step)
    return StepResult(
        step.gpus, step.global_batch, step.step_s, share, str(prediction.layout), before, prediction.step_s
    )


def _unmodelled(steps: Sequence[Step], findings: Findings) -> list[StepResult]:
    if not steps:
        return []
    smallest = steps[0].gpus
    if steps[-1].gpus == smallest:
        findings.notes.append("One size shows no share of communication. Measure a second, or give --model.")
    else:
        uncounted = f" What {smallest} cards already spend on it is not counted." * (smallest > 1)
        findings.notes.append(f"Communication is taken to be all the time lost against fewer cards.{uncounted}")
        if steps[0].global_batch is None:
            findings.notes.append("The global batch is taken to be the same at each size. If not, see --batch-per-gpu.")
    return [
        StepResult(step.gpus, step.global_batch, step.step_s, share if step.gpus > smallest else None)
        for step, share in zip(steps, lost_shares(steps), strict=True)
    ]


def _hollow_passes(tests: Sequence[Doubling], results: Sequence[StepResult]) -> Iterator[str]:
    passed = {test.to_gpus for test in tests if test.verdict is Verdict.PASSES}
    bound = [result.gpus for result in results if result.gpus in passed and (result.communication_share or 0) > _MOSTLY]
    if bound:
        yield (
            f"The doubling to {bound[0]} cards passes, but its step is mostly communication, as the one before was. "
            "A faster link may gain more than more cards."
        )


def _speed_alarms(steps: Sequence[Step], job: MeasuredJob) -> Iterator[Alarm]:
    """A fit would absorb a wrong batch, and every design from it would be too small."""
    card = job.hardware.card
    most = card.tflops or card.matmul_tflops
    for step in steps:
        batch = replace(job.batch, sequences=step.global_batch or job.batch.sequences)
        tflops = model_flops(job.shape, batch) / step.step_s / step.gpus / 1e12
        if most and tflops > most:
            yield Alarm(
                Symptom.POOR_FIT,
                f"the step on {step.gpus} cards",
                f"It would take {tflops:,.0f} TFLOP/s a card, and {card.name} has at most {most:,.0f} in 16 bits.",
                "Check the model, --seq and the batch, and that the time is of a whole step, not a micro-batch.",
            )
            return


def _fit_alarms(results: Sequence[StepResult]) -> Iterator[Alarm]:
    for result in results:
        if abs(error := (result.calibrated_s or 0) / result.step_s - 1) > _POOR_FIT:
            yield Alarm(
                Symptom.POOR_FIT,
                f"the step on {result.gpus} cards",
                f"After fitting, the model is {abs(error):.0%} too {'slow' if error > 0 else 'fast'}.",
                "Check that the layout and batch are those that ran. Look for a slow card, or a wait for data.",
            )
