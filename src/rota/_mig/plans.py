"""What a planner gives back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any, Literal

from rota._mig.batch import Batch


@dataclass(frozen=True, slots=True)
class Step:
    """One thing done to the instance of `size` slices whose first is `slice`. Times are seconds from the start."""

    op: Literal["create", "run", "destroy"]
    size: int
    slice: int
    start: float
    end: float
    task: int | None = None  # on a run, the task's index in the table
    gpu: int = 0


@dataclass(frozen=True)
class Plan:
    """Steps in order of starting. Each GPU starts empty and does one create or destroy at a time."""

    steps: tuple[Step, ...]
    makespan: float  # when the last task ends
    lower_bound: float  # the area bound, which no plan can beat
    gpus: int = 1

    def to_dict(self) -> dict[str, Any]:
        """The plan as JSON's types. Steps say which `gpu` they are on only when there are several."""
        steps = []
        for step in self.steps:
            entry = {"op": step.op, "size": step.size, "slice": step.slice, "start": step.start, "end": step.end}
            if step.task is not None:
                entry["task"] = step.task
            if self.gpus > 1:
                entry["gpu"] = step.gpu
            steps.append(entry)
        return {"makespan": self.makespan, "lower_bound": self.lower_bound, "steps": steps}


# A planner lists the steps of each instance in the order in which they happen; instances may come in any order.
Planner = Callable[[Batch], Iterable[Step]]


def makespan(steps: Iterable[Step]) -> float:
    return max((step.end for step in steps if step.op == "run"), default=0.0)


def make_plan(batch: Batch, planner: Planner) -> Plan:
    steps = tuple(sorted(planner(batch), key=lambda step: (step.start, step.end))) if batch.times else ()
    return Plan(steps, makespan(steps), batch.lower_bound, batch.gpus)
