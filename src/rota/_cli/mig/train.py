"""`rota mig train`."""

import shlex
from dataclasses import asdict
from importlib.util import find_spec
from pathlib import Path
from statistics import mean
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.progress import progress_bar
from rota._cli.terminal import note, print_json, print_table
from rota._errors import InputError, RotaError

if TYPE_CHECKING:
    from rota._mig.agent.training.course import Check, Course, Training

_LARGEST_SEED = 2**63 - 1


def train(
    out: Annotated[Path, typer.Argument(metavar="WEIGHTS.json", help="A new file for the weights.")],
    steps: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="Decisions for PPO.")] = 1_000_000,
    imitate: Annotated[
        int | None,
        typer.Option(
            metavar="N", parser=whole_number, help="Plans of the search to copy first: 200, or 0 with --weights."
        ),
    ] = None,
    gpu: Annotated[str, typer.Option(metavar="MODEL", help="The GPU that most batches are for.")] = "A100",
    mixes: Annotated[
        list[str] | None,
        typer.Option(
            "--mix", metavar="NAME", help="Scaling mixes of `rota mig generate`, with commas. All by default."
        ),
    ] = None,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="Start from these weights.")] = None,
    seed: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="The same seed gives the same.")] = 1,
    as_json: AsJson = False,
) -> None:
    """Train weights for the planner agent, on made-up batches.

    It imitates the search, and then improves by masked PPO. The best weights so far and a learning curve, with the
    suffix .html, are written as it goes. It needs the extra `train`. A million steps take about two minutes.
    """
    from rota._mig.agent.weights import read_weights
    from rota._mig.workloads import MIXES, find_mix
    from rota._model.geometry import find_geometry

    geometry = find_geometry(gpu)
    names = [name.strip().lower() for text in mixes or MIXES for name in text.split(",")]
    for name in names:
        parsed("--mix", name, find_mix)
    plans = imitate if imitate is not None else 0 if weights else 200
    if min(steps, plans) < 0 or not steps + plans:
        raise InputError("--steps and --imitate must be from 0 up, and one of them above 0.")
    if not 0 <= seed <= _LARGEST_SEED:
        raise InputError(f"--seed must be from 0 to {_LARGEST_SEED}.")
    start = read_weights(weights) if weights else None
    curve = _curve_beside(out)
    if find_spec("torch") is None:
        raise InputError("Training needs PyTorch, which is missing. Install Rota's extra: pip install 'rota[train]'")
    from rota._mig.agent.training.course import Course

    words = ["--steps", steps, "--imitate", plans, "--gpu", geometry.name, "--seed", seed]
    words += ["--mix", ",".join(names)] * bool(mixes) + (["--weights", weights.name] if weights else [])
    command = shlex.join(["rota", "mig", "train", out.name, *map(str, words)])
    training, checks = _run(Course(geometry, names, plans, steps, seed, start), command, out, curve)
    best = min(checks, key=lambda check: check.mean)
    if as_json:
        print_json({"kept": asdict(best), "far": training.far, "checks": [asdict(check) for check in checks]})
    else:
        _print_best(best, training.far)
    note(
        f"Wrote {out} and {curve}. Plan with: rota mig plan TASKS.csv --planner agent --weights {shlex.quote(str(out))}"
    )


def _curve_beside(out: Path) -> Path:
    """Refuses now what would otherwise fail, or destroy something, minutes in."""
    try:
        if out.exists():
            raise InputError(f"{out} exists already. Remove it, or name another file.")
        curve = out.with_suffix(".html")
        if out.suffix.lower() == ".html":
            raise InputError(f"{out} is the name that the learning curve would get. End the weights' with .json.")
        if curve.exists():
            raise InputError(f"{curve} exists already, and the learning curve would replace it. Name another file.")
        out.touch(exist_ok=False)
        out.unlink()
    except OSError as error:
        raise InputError(f"{out} cannot be written: {error.strerror}.") from None
    return curve


def _run(course: "Course", command: str, out: Path, curve: Path) -> tuple["Training", list["Check"]]:
    from rota._mig.agent.training.course import Training
    from rota._mig.agent.weights import write_weights
    from rota._report.learning import Point, render_learning

    checks: list[Check] = []
    try:
        with progress_bar("Training") as progress:
            training = Training(course, progress)
            for check in training.run():
                if all(check.mean < earlier.mean for earlier in checks):
                    write_weights(out, training.weights, {"command": command, "kept_at_step": check.steps})
                checks.append(check)
                points = [Point(each.steps, each.over_bound, each.entropy) for each in checks]
                page = render_learning(out.name, command, points, training.far)
                curve.write_text(page, encoding="utf-8", errors="backslashreplace")
                if progress is None:
                    note(f"{check.steps:,} of {course.steps:,} steps: {check.mean:.3f} times the area bound.")
    except KeyboardInterrupt:
        note(f"Stopped. {out} has the best weights so far." if checks else "Stopped before there were any weights.")
        raise
    except OSError as error:
        raise RotaError(f"Cannot write {out} and {curve}: {error.strerror}.") from None
    return training, checks


def _print_best(best: "Check", far: dict[int, float]) -> None:
    rows = [(str(tasks), ratio, far[tasks]) for tasks, ratio in best.over_bound.items()]
    rows.append(("mean", best.mean, mean(far.values())))
    print_table(
        ["TASKS", "AGENT OVER BOUND", "FAR OVER BOUND", "AGENT OVER FAR"],
        [[label, f"{own - 1:.1%}", f"{rival - 1:.1%}", f"{own / rival - 1:+.1%}"] for label, own, rival in rows],
    )
