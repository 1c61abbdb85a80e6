"""Fitting the step model to measured steps: as many figures as the steps can tell apart, and no more."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from rota._errors import InputError
from rota._model.units import counted
from rota._sizing.constants import DEFAULT_CONSTANTS
from rota._sizing.machines import Hardware, UnknownFigureError
from rota._sizing.pilot.calibration import Calibration
from rota._sizing.pilot.findings import Findings
from rota._sizing.pilot.least_squares import Solution, Vector, solve
from rota._sizing.pilot.steps import Step
from rota._sizing.prediction import Prediction
from rota._sizing.step import predict
from rota._sizing.training import Batch, Layout, Shape

_NOISE = 0.02  # of a measured step
_LOOSEST = 0.25  # a figure less certain than this is not determined
_FASTEST_LINK = 1.5  # over its rate: reduction in the switches can pass 1, but nothing reaches this
_FASTER = {"traffic_scale": -1.5} | dict.fromkeys(("bus_gb_s", "between_islands_gb_s", "network_gb_s"), 1.5)  # logs
_FIRST_TRY_GB_S = 100.0  # where the search for an unknown bandwidth starts; never a result
_UNPINNED = "The steps do not pin it down. Measure a run that communicates little, such as on one node."
_KEY_BY_FIGURE = {
    "bus.gb_s": "bus_gb_s",
    "bus.between_islands_gb_s": "between_islands_gb_s",
    "network.gbit_s": "network_gb_s",
}


@dataclass(frozen=True, slots=True)
class MeasuredJob:
    """What ran. A step's own batch and layout replace these."""

    shape: Shape
    batch: Batch
    layout: Mapping[str, Any]  # fields of a Layout; the others have their defaults
    hardware: Hardware

    def predict(self, step: Step, calibration: Calibration) -> Prediction:
        batch = replace(self.batch, sequences=step.global_batch or self.batch.sequences)
        layout = self._layout(step)
        try:
            layout.check(self.shape, batch)
        except InputError as error:
            raise InputError(f"The step on {step.gpus} cards: {error}") from None
        return predict(self.shape, batch, layout, calibration.hardware(self.hardware), calibration.constants())

    def uncalibrated_s(self, step: Step) -> float | None:
        """None if only the pilot knows a bandwidth."""
        try:
            return self.predict(step, Calibration()).step_s
        except UnknownFigureError:
            return None

    def _layout(self, step: Step) -> Layout:
        layout = Layout(**{**self.layout, **step.layout})
        copy = layout.gpus // layout.data
        if step.gpus % copy:
            raise InputError(f"The step on {step.gpus} cards: that is not a multiple of tp x pp x cp ({copy}).")
        if "data" in self.layout and layout.gpus != step.gpus:
            raise InputError(f"--dp {layout.data} does not fit the step on {step.gpus} cards. Leave it out.")
        return replace(layout, data=step.gpus // copy)


class _Parameter(NamedTuple):
    key: str  # in Calibration
    start: float
    spread: float  # by how much, as a logarithm, it would be no surprise for the start to be wrong
    most: float = math.inf


class _Fit(NamedTuple):
    parameters: tuple[_Parameter, ...]
    solution: Solution
    steps: int
    squares_if_faster: float  # the least, with any one link several times as fast

    @property
    def scatter(self) -> float:
        """Of the steps about the fit, over what measuring explains; at least 1."""
        return max(1.0, math.sqrt(self.solution.squares / max(1, self.steps - len(self.parameters))))

    @property
    def errors(self) -> list[float]:
        """As shares of each figure."""
        return [float(error) * self.scatter for error in self.solution.errors]

    @property
    def determined(self) -> bool:
        # Just where a link starts to show, it can soak up the model's own error and seem well fixed.
        if self.squares_if_faster - self.solution.squares < (3 * self.scatter) ** 2:
            return False
        values = _values(self.parameters, self.solution.point)
        return max(self.errors) <= _LOOSEST and all(values[each.key] <= each.most for each in self.parameters)

    @property
    def surprise(self) -> float:
        moves = zip(self.parameters, self.solution.point, strict=True)
        return self.solution.squares + sum(float(move / each.spread) ** 2 for each, move in moves)


def fit_steps(findings: Findings, steps: Sequence[Step], job: MeasuredJob) -> bool:
    """Add what the steps determine. False if they leave unknown a bandwidth without which nothing can be predicted."""
    base = findings.calibration
    needed = _unknown_links(base, steps, job)
    optional = list(_adjustable(base, steps, job, {each.key for each in needed}))
    choices = [(*needed, *some) for count in range(len(optional) + 1) for some in combinations(optional, count)]
    # One step can't tell slow cards from a slow link, so an unknown link is never fitted alone.
    choices = [each for each in choices if 0 < len(each) <= len(steps) and (not needed or optional[0] in each)]
    fits = [fit for each in choices if (fit := _fit(base, steps, job, each)).determined]
    if not fits:
        remedy = "The steps can't tell it from a bandwidth that is not known. Add runs of nccl-tests, or more sizes."
        findings.lack("compute_scale", remedy if needed else _UNPINNED)
        return not needed
    # A figure more is taken unless it costs more surprise than two standard deviations.
    best = min(fits, key=lambda fit: fit.surprise - 4 * len(fit.parameters))
    values = _values(best.parameters, best.solution.point)
    for each, error in zip(best.parameters, best.errors, strict=True):
        basis = f"fitted to {counted(len(steps), 'step time')}, to about {max(error, 0.01):.0%}"
        proviso = "" if "compute_scale" in values else ", if the model has the compute time right"
        findings.determine(each.key, values[each.key], basis + proviso)
    findings.lack("compute_scale", _UNPINNED)
    return True


def _unknown_links(base: Calibration, steps: Sequence[Step], job: MeasuredJob) -> list[_Parameter]:
    needed: list[_Parameter] = []
    for step in steps:
        while True:
            try:
                job.predict(step, _with(base, {each.key: each.start for each in needed}))
                break
            except UnknownFigureError as error:
                if error.figure not in _KEY_BY_FIGURE:
                    raise
                needed.append(_Parameter(_KEY_BY_FIGURE[error.figure], _FIRST_TRY_GB_S, math.inf))
    return needed


def _adjustable(base: Calibration, steps: Sequence[Step], job: MeasuredJob, taken: set[str]) -> Iterator[_Parameter]:
    """Compute; and the slowest link that the steps cross, or if that was measured, what training gets of it."""
    yield _Parameter("compute_scale", 1.0, 0.3)
    hardware = base.hardware(job.hardware)
    bus, network = hardware.bus, hardware.network
    if max(step.gpus for step in steps) > max(hardware.gpus_per_node, hardware.domain_gpus):
        key, measured, rate = "network_gb_s", network.measured_gb_s, network.gbit_s and network.gbit_s / 8
        efficiency = DEFAULT_CONSTANTS.network_efficiency
    else:
        key, measured, rate, efficiency = "bus_gb_s", bus.measured_gb_s, bus.gb_s, DEFAULT_CONSTANTS.bus_efficiency
    if measured and not taken:
        yield _Parameter("traffic_scale", 1.0, 0.7)
    elif rate and not measured and key not in taken:
        yield _Parameter(key, rate * efficiency, 1.5, rate * _FASTEST_LINK)


def _fit(base: Calibration, steps: Sequence[Step], job: MeasuredJob, parameters: tuple[_Parameter, ...]) -> _Fit:
    """In logarithms, so that figures stay positive and each step counts alike."""

    def residuals(point: Vector) -> Vector:
        trial = _with(base, _values(parameters, point))
        return np.log([job.predict(step, trial).step_s / step.step_s for step in steps]) / _NOISE

    # Compute hides a fast link, which leaves no slope to follow, so each link starts slow as well.
    starts = {"compute_scale": [0.0], "traffic_scale": [0.0, 2.0]}
    solution = solve(residuals, [starts.get(each.key, [0.0, -3.0]) for each in parameters])
    moves = np.diag([_FASTER.get(each.key, 0.0) for each in parameters])
    faster = [float(np.sum(residuals(solution.point + move) ** 2)) for move in moves if move.any()]
    return _Fit(parameters, solution, len(steps), min(faster, default=math.inf))


def _values(parameters: Sequence[_Parameter], point: Vector) -> dict[str, float]:
    return {each.key: each.start * math.exp(move) for each, move in zip(parameters, point, strict=True)}


def _with(base: Calibration, values: Mapping[str, Any]) -> Calibration:
    return replace(base, **values)
