"""Plan how tasks share the MIG slices of a GPU."""

from collections.abc import Iterable, Mapping, Sequence
from importlib.util import find_spec
from os import PathLike
from typing import Any

from rota._errors import InputError
from rota._mig.batch import checked_batch
from rota._mig.own_mixes import generate_checked
from rota._mig.planners import find_planner
from rota._mig.plans import Plan, Step, make_plan
from rota._model.geometry import Geometry, find_geometry

__all__ = ["Geometry", "Plan", "Step", "environment", "generate", "plan", "read_card"]


def plan(
    times: Iterable[Mapping[int, float] | Mapping[str, float] | Mapping[int, str] | Mapping[str, str]],
    gpu: str | Geometry = "A100",
    planner: str = "search",
    *,
    gpus: int = 1,
    memory_gb: Sequence[float | str | None] | None = None,
    names: Sequence[str] | None = None,
    weights: str | PathLike[str] | None = None,
) -> Plan:
    """Choose each task's instance, and when to create and destroy instances, so that the last task ends soon.

    `times` has one {size: seconds} for each task; a size left out cannot run it. `memory_gb` has what each task
    needs, or None for no limit. `gpus` is how many GPUs of the kind `gpu` there are, all empty at the start.
    `weights` is a file from `rota mig train`, for the planner "agent" to use in place of its own.
    Raises InputError for a bad table, naming the task by `names`, or else by its index.
    """
    chosen = find_planner(planner, weights)
    return make_plan(checked_batch(times, gpu, gpus=gpus, memory_gb=memory_gb, names=names), chosen)


def generate(
    count: int,
    mix: str | Mapping[int, int] = "mixed_wide",
    gpu: str | Geometry = "A100",
    *,
    seed: int = 1,
    memory_bound: int | None = None,
    seconds: tuple[float, float] | None = None,
) -> list[dict[int, float]]:
    """Make up `count` tasks for `plan`: one {size: seconds} for each. The same arguments give the same tasks.

    `mix` is the name of a scaling mix, or the percentage of tasks that scale well up to each size, such as
    {1: 40, 7: 60}. `memory_bound`, a percentage, and `seconds`, the least and most on one slice, replace the mix's own.
    """
    return generate_checked(count, mix, find_geometry(gpu), seed, memory_bound, seconds)


def read_card(card: int | str | None = None) -> Geometry:
    """The geometry of a GPU of this machine that is in MIG mode, with the times that `rota mig profile` measured.

    `card` is its index or the start of its UUID, and may be left out if there is only one. Raises RotaError if it
    cannot be read.
    """
    from rota._hardware.cards import open_card, records_folder

    return open_card(card, records_folder()).geometry


def environment(
    gpu: str | Geometry = "A100", *, gpus: int = 1, tasks: int = 15, mix: str | Sequence[str] | None = None
) -> Any:
    """The agent's decision process, as a `gymnasium.Env`. It needs the extra `train`.

    Each episode plans `tasks` made-up tasks, of the named scaling mix, of one of several, or by default of any.
    """
    if find_spec("gymnasium") is None:
        raise InputError("The environment needs Gymnasium. Install Rota's extra: pip install 'rota[train]'")
    from rota._mig.agent.environment import MigEnvironment

    return MigEnvironment(find_geometry(gpu), gpus, tasks, mix)


def __dir__() -> list[str]:
    return __all__
