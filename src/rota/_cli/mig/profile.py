"""`rota mig profile`."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.mig.cards import CardFlag, EmulateFlag, chosen_card
from rota._errors import InputError

if TYPE_CHECKING:
    from rota._mig.profile_file import NamedCommand
    from rota._model.geometry import Geometry

_MOST_REPEATS = 1000


def profile(
    words: Annotated[list[str] | None, typer.Argument(metavar="-- COMMAND", help="What to measure.")] = None,
    name: Annotated[str | None, typer.Option(metavar="TASK", help="The task's name; else its command.")] = None,
    table: Annotated[
        str | None, typer.Option("--from", metavar="FILE", help="Measure each row of a table with task,command.")
    ] = None,
    out: Annotated[
        str | None, typer.Option(metavar="TASKS.csv", help="Add the rows to this table, rather than print them.")
    ] = None,
    sizes: Annotated[str | None, typer.Option(metavar="1,2,...", help="Measure only these sizes.")] = None,
    repeats: Annotated[
        int, typer.Option(metavar="N", parser=whole_number, help="Runs at each size. Their median counts.")
    ] = 3,
    time_limit: Annotated[
        str | None, typer.Option(metavar="TIME", help="Rule out a size at which a run takes longer.")
    ] = None,
    card: CardFlag = None,
    emulate: EmulateFlag = None,
    as_json: AsJson = False,
) -> None:
    """Measure a command on an instance of each size, for `rota mig plan` and `rota mig run`.

    A size at which the command fails, as for lack of memory, is marked - in its row. With no command, measure how
    long the card takes to create and destroy instances, and keep that for later plans.
    """
    from rota._cli.mig.profile_views import clearing_up, profile_card, profile_commands, with_room
    from rota._cli.signals import stopping_on_signals
    from rota._hardware.cards import Keeper, records_folder
    from rota._mig.profile_file import TimesTable
    from rota._mig.profiling import Profiler, StoppedError
    from rota._model.units import parse_duration

    if not 1 <= repeats <= _MOST_REPEATS:
        raise InputError(f"--repeats must be from 1 to {_MOST_REPEATS:,}.")
    if (limit := parsed("--time-limit", time_limit, parse_duration)) == 0:
        raise InputError("--time-limit must be more than 0.")
    chosen = chosen_card(card, emulate)
    wanted = _sizes(sizes, chosen.geometry)
    commands = _commands(words or [], name, table, chosen.geometry)
    if not commands and (out or time_limit):
        raise InputError(f"{'--out' if out else '--time-limit'} needs a command after --, or --from.")
    times = TimesTable(Path(out) if out else None, chosen.geometry, wanted, commands)
    keeper = Keeper(chosen, records_folder())
    profiler = Profiler(keeper, repeats, limit)
    with stopping_on_signals(profiler.stop) as received, clearing_up(keeper):
        try:
            if commands:
                profile_commands(profiler, commands, with_room(profiler, wanted), times, as_json=as_json)
            else:
                profile_card(profiler, chosen, with_room(profiler, wanted), keep=emulate is None, as_json=as_json)
        except StoppedError:
            raise typer.Exit(128 + received[0]) from None


def _sizes(text: str | None, geometry: "Geometry") -> list[int]:
    if text is None:
        return list(geometry.sizes)
    known = [str(size) for size in geometry.sizes]
    for word in text.split(","):
        if word.strip() not in known:
            raise InputError(f"--sizes: {word!r} is not a size. The {geometry.name} has {', '.join(known)}.")
    return sorted(set(map(int, text.split(","))))


def _commands(words: list[str], name: str | None, table: str | None, geometry: "Geometry") -> "list[NamedCommand]":
    from rota._files.values import LONGEST_NAME, parse_name
    from rota._mig.profile_file import NamedCommand, read_commands

    if words and table is not None:
        raise InputError("Give a command or --from, not both.")
    if not words and name is not None:
        raise InputError("--name needs a command after --.")
    if not words:
        return [] if table is None else read_commands(Path(table), geometry)
    # One word is a line for the shell, as in the table.
    if not (line := words[0].strip() if len(words) == 1 else shlex.join(words)):
        raise InputError("The command is empty.")
    if len(words) == 1 and line.lower().endswith((".csv", ".tsv")) and Path(line).is_file():
        raise InputError(f"{line} is not a command. To measure the commands in it, write --from {line}.")
    task = parsed("--name", name, parse_name) or parse_name(" ".join(line.split())[:LONGEST_NAME])
    return [NamedCommand(task, line)]
