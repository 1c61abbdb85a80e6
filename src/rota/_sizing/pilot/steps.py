"""Step times measured on the pilot, from a table or from flags."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from statistics import median

from rota._errors import InputError, quote
from rota._files.table_reader import Column, read_table
from rota._files.values import is_number, parse_number
from rota._model.units import parse_duration
from rota._sizing.parsers import LAYOUT_PARSERS, layout_fields, parse_size
from rota._sizing.training import Recompute, Sharding


@dataclass(frozen=True, slots=True)
class Step:
    """What is None is taken from the command's flags."""

    gpus: int
    step_s: float
    global_batch: int | None = None
    micro_batch: int | None = None
    tp: int | None = None
    pp: int | None = None
    interleave: int | None = None
    ep: int | None = None
    cp: int | None = None
    sharding: Sharding | None = None
    recompute: Recompute | None = None
    sequence_parallel: bool | None = None

    @property
    def layout(self) -> dict[str, object]:
        """The fields of a Layout that this step states."""
        stated = {name: getattr(self, name, None) for name in (*LAYOUT_PARSERS, "sequence_parallel")}
        return layout_fields({name: value for name, value in stated.items() if value is not None})


def parse_step_time(text: str) -> float:
    if milliseconds := re.fullmatch(r"\s*(\S+?)\s*ms\s*", text):
        seconds = parse_number(milliseconds[1]) / 1000
    elif is_number(text.strip()):
        seconds = parse_number(text)
    else:
        try:
            seconds = parse_duration(text)
        except InputError:
            raise InputError(f"{quote(text)} is not a step's time. Write it like 2.4, 2.4s or 240ms.") from None
    if seconds < 1e-6:
        raise InputError(f"{quote(text)} is too short for a step.")
    return seconds


_COUNTS = ("global_batch", "micro_batch", "tp", "pp", "interleave", "ep", "cp")
_COLUMNS = [
    Column("gpus", parse_size, numeric=True),
    Column("step_s", parse_step_time, numeric=True),
    *(Column(name, parse_size, numeric=True) for name in _COUNTS),
    *(Column(name, LAYOUT_PARSERS[name]) for name in ("sharding", "recompute")),
]


def read_steps(path: Path) -> list[Step]:
    steps = list(read_table(path, Step, _COLUMNS))
    if not steps:
        raise InputError(f"{path} has no step times below its header.")
    return steps


def parse_step(text: str) -> Step:
    """From '16=2.4s', or '16=2.4s@512' with that size's global batch."""
    found = re.fullmatch(r"([^=@]+)=([^=@]+)(?:@([^=@]+))?", text)
    if not found:
        raise InputError(f"{quote(text)} is not cards and a step time, such as 16=2.4s, or 16=2.4s@512 with a batch.")
    return Step(parse_size(found[1]), parse_step_time(found[2]), parse_size(found[3]) if found[3] else None)


def merged(steps: Sequence[Step], global_batch: int | None, batch_per_gpu: float | None) -> list[Step]:
    """In order of size, each with its batch if any is known, and repeats of a run reduced to their median."""
    times_by_run: dict[Step, list[float]] = {}
    for step in steps:
        usual = max(1, round(batch_per_gpu * step.gpus)) if batch_per_gpu else global_batch
        run = replace(step, step_s=0.0, global_batch=step.global_batch or usual)
        times_by_run.setdefault(run, []).append(step.step_s)
    _check_batches(times_by_run)
    runs = (replace(run, step_s=median(times)) for run, times in times_by_run.items())
    return sorted(runs, key=lambda step: (step.gpus, step.global_batch or 0))


def _check_batches(runs: Collection[Step]) -> None:
    lacking = [run for run in runs if run.global_batch is None]
    if lacking and len(lacking) < len(runs):
        raise InputError(f"The step on {lacking[0].gpus} cards has no global batch, though others do. Give it one.")
