"""`rota mig run`."""

import math
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.mig.cards import EmulateFlag, chosen_card
from rota._cli.signals import stopping_on_signals
from rota._errors import InputError
from rota._model.units import parse_duration

if TYPE_CHECKING:
    from rota._cli.mig.run_views import RunView
    from rota._hardware.cards import Card, Keeper

_MOST_EMULATED = 16


def run(
    table: Annotated[str, typer.Argument(metavar="TASKS.csv", help="Each task's seconds at each size, and command.")],
    cards: Annotated[
        list[str] | None,
        typer.Option("--card", metavar="INDEX|UUID", help="Which GPU of this machine. List several with commas."),
    ] = None,
    emulate: EmulateFlag = None,
    gpus: Annotated[
        int | None, typer.Option(metavar="N", parser=whole_number, help="How many cards to emulate.")
    ] = None,
    planner: Annotated[
        str, typer.Option(metavar="NAME", help="search or agent plan again. far, miso, fixed and whole keep to a plan.")
    ] = "search",
    uncertainty: Annotated[
        str, typer.Option(metavar="X", help="How far off the times may be, from 0 (exact) to 1. 0.3 is about 30%.")
    ] = "0.3",
    follow: Annotated[bool, typer.Option("--follow", help="Also run rows added to the table, until stopped.")] = False,
    idle: Annotated[
        str | None, typer.Option(metavar="TIME", help="With --follow, end after this long with nothing to run.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Skip the tasks that succeeded last time.")] = False,
    logs: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Where output goes; for tasks.csv, tasks-logs by default.")
    ] = None,
    html: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep a timeline of the run in this page.")] = None,
    as_json: AsJson = False,
) -> None:
    """Run a table's commands on MIG instances, which are created and destroyed as needed.

    The table is that of `rota mig plan`, with a column `command`. Rota plans again whenever a task ends, is late or
    arrives. It removes the instances that it made and no others, and exits with 0 only if every task succeeded.
    """
    from rota._cli.mig.run_views import RunView
    from rota._files.values import parse_number
    from rota._mig.running.conductor import Conductor
    from rota._mig.running.feed import Feed
    from rota._mig.running.logbook import Logbook
    from rota._mig.running.replanners import find_replanner
    from rota._mig.running.runner import Listener, Runner
    from rota._mig.task_file import read_whole_table

    path, replanner = Path(table), find_replanner(planner.strip().lower())
    patience, doubt = _patience(path, follow, idle), parsed("--uncertainty", uncertainty, partial(parse_number, most=1))
    chosen = _chosen_cards(cards or [], emulate, gpus)
    tasks = read_whole_table(path, chosen[0].geometry, to_run=True, may_be_empty=follow)
    view = RunView(path, chosen, html, emulated=emulate is not None)
    feed = Feed(path, chosen[0].geometry, tasks, view.warn, patience) if follow else None

    conductor = Conductor(chosen[0].geometry, len(chosen), replanner, doubt or 0.0)

    def tick() -> bool:
        view.show(runner)
        if feed:
            runner.add(feed.poll())
        return feed is not None and feed.stays_open(busy=not runner.idle)

    with ExitStack() as stack:
        keepers = [_keeper(card, stack, view) for card in chosen]
        logbook = stack.enter_context(closing(Logbook(logs or Path(f"{path.stem}-logs"), resume=resume)))
        runner = Runner(keepers, conductor, logbook, Listener(view.warn, view.changed))
        with stopping_on_signals(runner.stop) as received, stack:  # so that no signal cuts the clearing up short
            runner.run(tasks, tick)
    view.finish(runner, logbook.folder, as_json=as_json)
    if runner.history.count("succeeded", "skipped") < len(runner.history.outcomes):
        raise typer.Exit(128 + received[0] if received else 1)
    if view.left_behind:
        raise typer.Exit(1)


def _patience(table: Path, follow: bool, idle: str | None) -> float:
    if idle is not None and not follow:
        raise InputError("--idle goes with --follow.")
    if follow and table.exists() and not table.is_file():
        raise InputError(f"--follow needs a file to which rows can be added, and {table} is not one.")
    seconds = parsed("--idle", idle, parse_duration)
    return math.inf if seconds is None else seconds


def _chosen_cards(given: list[str], emulate: str | None, gpus: int | None) -> list["Card"]:
    from rota._hardware.cards import open_emulated, records_folder

    if gpus is not None and emulate is None:
        raise InputError("--gpus goes with --emulate. Name real cards with --card, such as --card 0,1.")
    if gpus is not None and not 1 <= gpus <= _MOST_EMULATED:
        raise InputError(f"--gpus must be from 1 to {_MOST_EMULATED}, not {gpus}.")
    names = [name.strip() for text in given for name in text.split(",")]
    if not all(names):
        raise InputError("--card: an index or UUID is missing.")
    first, *others = [chosen_card(name, emulate) for name in names] or [chosen_card(None, emulate)]
    others += (open_emulated(first.geometry, records_folder(), uuid=f"{first.uuid}-{n}") for n in range(1, gpus or 1))
    ours = first.geometry
    if len({card.uuid for card in (first, *others)}) <= len(others):
        raise InputError("--card names one GPU twice.")
    for card in others:
        if (card.geometry.placements, card.geometry.memory_gb) != (ours.placements, ours.memory_gb):
            raise InputError(f"The cards of one run must be alike, and these are {ours.name} and {card.geometry.name}.")
    return [first, *others]


def _keeper(card: "Card", stack: ExitStack, view: "RunView") -> "Keeper":
    from rota._hardware.cards import CardError, Keeper, records_folder

    def close() -> None:
        try:
            for instance in keeper.close():
                view.leave_behind(card, f"{instance} is still in use")
        except CardError as error:
            view.leave_behind(card, str(error))

    keeper = Keeper(card, records_folder())
    stack.callback(close)
    keeper.survey()  # a card that cannot be used says so before anything runs
    return keeper
