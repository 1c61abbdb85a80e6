"""Takes the measurements of `rota mig profile` one by one, and shows and saves each as it comes."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rota._cli.terminal import note, print_json, print_table
from rota._errors import RotaError, quote
from rota._hardware.cards import Card, CardError, Keeper, records_folder
from rota._hardware.cards.costs import store_cost
from rota._mig.profile_file import NamedCommand, TimesTable
from rota._mig.profiling import Profiler, Trial


@contextmanager
def clearing_up(keeper: Keeper) -> Iterator[None]:
    try:
        yield
    finally:
        for instance in keeper.close():
            note(f"Something keeps {instance} in use. The next `rota mig profile` or `run` will try to remove it.")


def with_room(profiler: Profiler, sizes: Sequence[int]) -> list[int]:
    free = [size for size in sizes if profiler.free_spot(size)]
    if free != list(sizes):
        crowded = ", ".join(str(size) for size in sizes if size not in free)
        complaint = f"Other instances on the card leave no place for size {crowded}"
        if not free:
            raise CardError(f"{complaint}.")
        note(f"{complaint}, which is not measured.")
    return free


def profile_card(profiler: Profiler, card: Card, sizes: Sequence[int], *, keep: bool, as_json: bool) -> None:
    costs = []
    for size in sizes:
        note(f"Creating and destroying instances of size {size}.")
        costs.append(profiler.cost(size))
        if keep:
            store_cost(records_folder(), card.uuid, costs[-1])
    if as_json:
        print_json({"card": card.uuid, "gpu": card.geometry.name, "costs": costs})
    else:
        rows = [(str(cost.size), f"{cost.create_s:.3f} s", f"{cost.destroy_s:.3f} s") for cost in costs]
        print_table([">SIZE", ">CREATE", ">DESTROY"], rows)
    note(f"Plans for {card.uuid} will use these times." if keep else "The card is emulated, so these are not kept.")


def profile_commands(
    profiler: Profiler, commands: Sequence[NamedCommand], sizes: Sequence[int], table: TimesTable, *, as_json: bool
) -> None:
    results, failed = [], []
    try:
        for command in commands:
            note(f"Measuring {quote(command.task)}.")
            trials = []
            for trial in profiler.trials(command.line, sizes):
                note(f"  size {trial.size}: {_outcome(trial)}")
                trials.append(trial)
            results.append(_plain(command, trials))
            if all(trial.failure for trial in trials):
                failed.append(quote(command.task))
            else:
                table.put(command, {trial.size: trial.median for trial in trials})
    finally:  # what was finished before a Ctrl-C may have taken hours
        measured = len(results) > len(failed)
        if as_json:
            print_json(results)
        elif measured and not table.path:
            table.write(sys.stdout)
        if measured and table.path:
            note(f"Wrote {table.path}.")
    if failed:
        raise RotaError(f"No size could run {', '.join(failed)}, so no times were recorded for that.")


def _outcome(trial: Trial) -> str:
    if trial.failure:
        return f"unable, as {trial.failure}"
    spread = f" (from {min(trial.seconds):,.2f} to {max(trial.seconds):,.2f})" if len(trial.seconds) > 1 else ""
    return f"{trial.median:,.2f} s{spread}"


def _plain(command: NamedCommand, trials: Sequence[Trial]) -> dict[str, Any]:
    return {
        "task": command.task,
        "command": command.line,
        "times": {trial.size: trial.median for trial in trials if not trial.failure},
        "runs": {trial.size: trial.seconds for trial in trials},
        "failures": {trial.size: trial.failure for trial in trials if trial.failure},
    }
