"""`rota mig plan`."""

from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson, whole_number
from rota._cli.mig.cards import chosen_card
from rota._cli.terminal import note, print_json
from rota._errors import InputError, suggest


def plan(
    table: Annotated[str, typer.Argument(metavar="TASKS.csv", help="Each task's seconds at each size.")],
    gpu: Annotated[
        str | None, typer.Option(metavar="MODEL", help="A30, A100 (the default), A100-80GB, H100, H200, B100 or B200.")
    ] = None,
    card: Annotated[
        str | None, typer.Option(metavar="INDEX|UUID", help="Read the model from this GPU, which is in MIG mode.")
    ] = None,
    planners: Annotated[
        list[str] | None,
        typer.Option(
            "--planner",
            metavar="NAME",
            help="search (the default), agent, far, miso, fixed or whole. To compare, list some with commas, or all.",
        ),
    ] = None,
    gpus: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="How many such GPUs there are.")] = 1,
    weights: Annotated[Path | None, typer.Option(metavar="FILE", help="For agent, from `rota mig train`.")] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Also draw the plans, as a page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Choose each task's size, place and turn, so that the last ends soonest.

    The table has the columns task,1,2,3,4,7 and, if you like, memory (such as 12G). Write - at a size that cannot
    run the task. Nothing is run, and no GPU is needed.
    """
    from rota._cli.mig.views import print_comparison, print_plan
    from rota._mig.planners import PLANNERS, find_planner
    from rota._mig.plans import make_plan
    from rota._mig.task_file import read_tasks
    from rota._model.geometry import find_geometry

    chosen = _chosen_planners(planners or ["agent" if weights else "search"], list(PLANNERS))
    if weights and "agent" not in chosen:
        raise InputError("--weights is for the planner agent. Add it to --planner.")
    if gpu is not None and card is not None:
        raise InputError("Give --gpu or --card, not both.")
    geometry = find_geometry("A100" if gpu is None else gpu) if card is None else chosen_card(card, None).geometry
    names, batch = read_tasks(Path(table), geometry, gpus)
    plans = {name: make_plan(batch, find_planner(name, weights if name == "agent" else None)) for name in chosen}
    if html is not None:
        from rota._report.mig import render_plans

        _write_page(html, Path(table), render_plans(Path(table).name, names, batch.geometry, plans))
    if len(plans) > 1 and as_json:
        print_json({name: each.to_dict() for name, each in plans.items()})
    elif len(plans) > 1:
        print_comparison(plans, batch)
    elif as_json:
        print_json(plans[chosen[0]].to_dict())
    else:
        print_plan(plans[chosen[0]], batch, names)


def _write_page(path: Path, table: Path, page: str) -> None:
    try:
        if path.exists() and path.samefile(table):
            raise InputError(f"--html: {path} is the table of tasks. Name another file.")
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(page, encoding="utf-8", errors="backslashreplace")
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
    note(f"Wrote {path}.")


def _chosen_planners(given: list[str], known: list[str]) -> list[str]:
    names = [name.strip().lower() for text in given for name in text.split(",")]
    for name in names:
        if name not in (*known, "all"):
            raise InputError(f"--planner: there is no planner {name!r}. {suggest(name, [*known, 'all'])}")
    return known if "all" in names else list(dict.fromkeys(names))
