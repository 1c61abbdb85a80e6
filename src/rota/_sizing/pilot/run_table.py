"""Step times in the table that `rota size predict` reads, whose rows also say what ran and on what."""

from functools import partial
from pathlib import Path

from rota._errors import InputError
from rota._sizing.catalogue import Catalogue
from rota._sizing.equipment import named_hardware
from rota._sizing.pilot.fitting import MeasuredJob
from rota._sizing.pilot.steps import Step, merged, parse_step_time
from rota._sizing.runs import Run, read_runs


def read_run_table(path: Path, catalogue: Catalogue) -> tuple[list[Step], MeasuredJob]:
    runs = read_runs(path, partial(named_hardware, catalogue))
    kinds: dict[str, set[object]] = {
        "models": {(run.shape, run.batch.length, run.batch.fused_attention) for run in runs},
        "kinds of node": {(run.hardware.card, run.hardware.gpus_per_node) for run in runs},
        "networks": {run.hardware.network for run in runs},
    }
    for noun, found in kinds.items():
        if len(found) > 1:
            raise InputError(f"{path} has runs of {len(found)} {noun}. Keep the rows of one model on one cluster.")
    first = runs[0]
    steps = merged([_step(run, f"{path}, run {number}") for number, run in enumerate(runs, 1)], None, None)
    return steps, MeasuredJob(first.shape, first.batch, {}, first.hardware)


def _step(run: Run, place: str) -> Step:
    if "step_s" not in run.cells:
        raise InputError(f"{place} has no step_s, the measured time of a step.")
    try:
        seconds = parse_step_time(run.cells["step_s"])
    except InputError as error:
        raise InputError(f"{place}, column step_s: {error}") from None
    layout = run.prediction.layout
    return Step(
        gpus=layout.gpus,
        step_s=seconds,
        global_batch=run.batch.sequences,
        micro_batch=layout.micro_batch,
        tp=layout.tensor,
        pp=layout.pipeline,
        interleave=layout.interleave,
        ep=layout.expert,
        cp=layout.context,
        sharding=layout.sharding,
        recompute=layout.recompute,
        sequence_parallel=layout.sequence_parallel,
    )
