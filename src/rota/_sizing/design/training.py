"""A training run, on whatever hardware the design tries."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import ceil, prod

from rota._errors import InputError
from rota._model.scenario import TraceJob
from rota._model.units import DAY, HOUR, MINUTE, counted, format_duration
from rota._sizing.compute import matmul_rate, model_flops
from rota._sizing.constants import Constants
from rota._sizing.design.needs import Training
from rota._sizing.design.networks import Option
from rota._sizing.design.sizes import Size, holding, ladder
from rota._sizing.design.storage import over_leanest, training_storage
from rota._sizing.design.workload import Bench, Eased, Outcome, Trial, plain_number, rounded
from rota._sizing.machines import Hardware, NetworkKind
from rota._sizing.placement import LEAF_LEVEL, advise
from rota._sizing.prediction import Link, Prediction
from rota._sizing.search import best_layouts, fewest_gpus
from rota._sizing.training import DEGREES
from rota._sizing.units import format_amount, format_bytes, format_card_memory, format_seconds

_TRIAL_WITHOUT_END = 7 * DAY
_LARGEST_FACTOR = 100


class TrainingWork:
    unit = "tokens/s"
    period = "a step"

    def __init__(self, bench: Bench, work: Training, storage_links: Sequence[Option]) -> None:
        self._bench = bench
        self._work = work
        self._shape = bench.needs.model.shape
        self._links = storage_links
        self._whole_layout = work.layout.keys() >= set(DEGREES[:3])
        self._fixed = {"context": 1, **work.layout} if self._whole_layout else work.layout
        self._searched: dict[tuple[int, Hardware, Constants], Prediction | None] = {}
        self.target = work.tokens / work.within if work.tokens and work.within else work.tokens_s

    def sizes(self) -> list[Size]:
        bench, work, any_network = self._bench, self._work, self._links[0]
        multiple = prod(self._fixed.get(degree, 1) for degree in DEGREES)
        hardware, _ = bench.set_up(Size(1, bench.gpus_per_node, 1), any_network)
        if self._whole_layout:
            sizes = [holding(multiple, bench.gpus_per_node, bench.rack_nodes)]
            if self.run(sizes[0], any_network):
                return sizes
        elif fewest := fewest_gpus(self._shape, work.batch, hardware, self._fixed):
            more = [fewest, (bench.needs.nodes or 0) * bench.gpus_per_node]
            return [s for s in ladder(bench.gpus_per_node, bench.rack_nodes, multiple, more) if s.working >= fewest]
        unfixed = "Leave out some of training.layout, or try" if work.layout else "Try"
        raise InputError(
            f"No layout{' with the parts given' if work.layout else ''} fits the memory of {hardware.card.name} and "
            f"divides {counted(work.batch.sequences, 'sequence')} of {work.batch.length:,} tokens, on any number of "
            f"cards. {unfixed} shorter sequences, a larger batch or cards with more memory."
        )

    def ceiling(self, size: Size) -> float:
        hardware, constants = self._bench.set_up(size, self._links[0])
        flops_s = size.working * matmul_rate(hardware.card, constants) / min(1.0, constants.compute_scale)
        return self._work.availability * self._work.batch.tokens * flops_s / model_flops(self._shape, self._work.batch)

    def run(self, size: Size, option: Option) -> Outcome | None:
        work, (hardware, constants) = self._work, self._bench.set_up(size, option)
        if (step := self._search(size.working, hardware, constants)) is None:
            return None
        plan = partial(training_storage, self._shape, work, step.tokens_s, size.nodes)
        storage = over_leanest(self._links, lambda link: plan(link, self._bench.needs.existing_storage))
        running = work.availability * work.checkpoint_every / (work.checkpoint_every + storage.pause_s)
        parts = {"compute": step.compute_s, "bus": step.bus_s, "network": step.network_s, "bubble": step.bubble_s}
        return Outcome(
            step.tokens_s * running, str(step.layout), parts, step.bottleneck, step.likely_error, step.validated,
            step.notes, storage, hardware, constants, step,
        )  # fmt: skip

    def ease_times(self) -> Eased | None:
        return None

    def ease_rate(self, rate: float, limit: str) -> Eased:
        work = self._work
        if work.tokens and work.within:
            seconds = work.tokens / rate
            suffix, unit = ("d", DAY) if seconds >= 2 * DAY else ("h", HOUR) if seconds >= 2 * HOUR else ("min", MINUTE)
            count = rounded(seconds / unit, up=True)
            work, changes = replace(work, within=count * unit), {"training.within": plain_number(count) + suffix}
        else:
            nearest = rounded(rate, up=False)
            work, changes = replace(work, tokens_s=nearest), {"training.tokens_per_second": plain_number(nearest)}
        return Eased(replace(self._bench.needs, work=work), limit, changes)

    def scaling_limit(self) -> str:
        if self._whole_layout:
            return "training.layout is the limit: it fixes the number of cards."
        sequences = counted(self._work.batch.sequences, "sequence")
        layout = ", or less of training.layout fixed," if self._work.layout else ""
        return f"The batch is the limit: {sequences} cannot keep more cards busy. A larger batch{layout} would help."

    def result(self, outcome: Outcome) -> str:
        tokens = self._work.tokens
        return format_duration(tokens / outcome.rate) if tokens else f"{format_amount(outcome.rate)} {self.unit}"

    def working(self, outcome: Outcome) -> list[str]:
        work, step = self._work, outcome.detail
        assert isinstance(step, Prediction)
        parts = " + ".join(f"{format_seconds(seconds)} {name}" for name, seconds in outcome.parts.items() if seconds)
        down = f", and running {work.availability:.0%} of the time" if work.availability < 1 else ""
        lines = [
            f"A step of {work.batch.sequences:,} x {work.batch.length:,} tokens takes {parts} = "
            f"{format_seconds(step.step_s)}, or {format_amount(step.tokens_s)} tokens/s. A card does "
            f"{step.tflops_per_gpu:,.0f} TFLOP/s and holds {format_card_memory(step.memory.total)}.",
            f"Pausing {format_duration(outcome.storage.pause_s)} after each {format_duration(work.checkpoint_every)} "
            f"for a checkpoint{down} leaves {format_amount(outcome.rate)} tokens/s"
            + (f", so {format_amount(work.tokens)} tokens take {self.result(outcome)}." if work.tokens else "."),
        ]
        if work.availability == 1:
            lines.append("Failures and maintenance are not counted. training.availability allows for them.")
        for flow in step.traffic:
            lines.append(
                f"{flow.purpose.capitalize()}-parallel traffic, for a card in a step: {flow.calls:,.0f} x "
                f"{format_bytes(flow.bytes_per_call)} ({flow.collective} among {flow.cards:,}) over the "
                f"{'path between islands' if flow.link is Link.HOST else flow.link} at {flow.gb_s:.3g} GB/s each way "
                f"takes {format_seconds(flow.total_s)}, of which {format_seconds(flow.exposed_s)} is waited for."
            )
        return lines

    def trial(self, size: Size, outcome: Outcome) -> Trial:
        work, step = self._work, outcome.detail
        assert isinstance(step, Prediction)
        advice = advise(self._shape, work.batch, step.layout, outcome.hardware, outcome.constants)
        duration = ceil(work.tokens / outcome.rate) if work.tokens else _TRIAL_WITHOUT_END
        job = TraceJob("training", 0, "default", "user", advice.gpus, duration, min(duration, HOUR), True, advice.nodes)
        if advice.pack is None or advice.pack == LEAF_LEVEL:  # a job that takes every node cannot keep to one leaf
            return Trial([job], advice.flags, advice.sentences)
        # The simulator uses only their product, so a share near 0 is raised to keep the factor in its range.
        excess = (advice.slowdown or 1) - 1
        share = round(min(1.0, max(advice.communication, 0.001, excess / _LARGEST_FACTOR)), 3)
        packed = replace(job, pack=advice.pack, group=advice.group or 0, communication=share)
        return Trial([packed], advice.flags, advice.sentences, {advice.pack: round(1 + excess / share, 2)})

    def _search(self, gpus: int, hardware: Hardware, constants: Constants) -> Prediction | None:
        network = hardware.network
        if network.kind is NetworkKind.ROCE:  # without SHARP the model times it as InfiniBand, so one search does
            hardware = replace(hardware, network=replace(network, kind=NetworkKind.INFINIBAND))
        key = gpus, hardware, constants
        if key not in self._searched:
            found = best_layouts(self._shape, self._work.batch, gpus, hardware, constants, keep=1, fixed=self._fixed)
            self._searched[key] = found[0] if found else None
        return self._searched[key]
