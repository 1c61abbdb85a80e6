"""`rota budget`, and the commands under it that only read."""

import sys
from itertools import islice
from typing import Annotated

import typer

from rota._cli import wording
from rota._cli.budgets import change_views, views
from rota._cli.budgets.changes import add_commands, budget_path
from rota._cli.common import AsJson, connect, whole_number
from rota._cli.quick import QuickGroup
from rota._cli.terminal import Style, note, print_json, print_line
from rota._errors import InputError, NotFoundError, quote, suggest
from rota._model.budget_paths import is_within

app = typer.Typer(cls=QuickGroup, invoke_without_command=True, subcommand_metavar="[COMMAND]")

Within = Annotated[str, typer.Argument(metavar="BUDGET", help="Only this one, with all below it.")]


@app.callback()
def budget(
    context: typer.Context,
    explain: Annotated[bool, typer.Option("--explain", help="Show how each standing is worked out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each budget's use against its allocation, or change the budgets."""
    if context.invoked_subcommand:
        if explain or as_json:
            raise InputError(f"Put the flags after `{context.invoked_subcommand}`.")
        return
    with connect() as client:
        budgets, server = client.budgets(), client.server()
    if as_json:
        print_json(budgets)
        return
    notes = views.print_workings(budgets) if explain else views.print_tree(budgets, server.lookback)
    print_line()
    for line in (*notes, *([wording.EMULATED_NOTICE] if server.emulated else [])):
        print_line(line, Style.DIM)


@app.command()
def show(
    within: Within = "",
    closed: Annotated[bool, typer.Option("--closed", help="List closed budgets too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show shares and people. A share is given as percentages, and in GPU-hours a week."""
    top = budget_path(within)
    with connect() as client:
        tree = client.budget_tree()
        pending = [] if as_json else list(client.budget_history(top, pending=True))
    paths = [branch.path for branch in tree.branches]
    if top and top not in paths:
        raise NotFoundError(f"There is no budget {quote(top)}. {suggest(top, paths)}")
    inside = [branch for branch in tree.branches if is_within(branch.path, top)]
    branches = [branch for branch in inside if closed or not branch.closed or branch.path == top]
    if as_json:
        print_json(branches)
    else:
        change_views.print_branches(branches, pending)


add_commands(app)


@app.command()
def requests(
    everything: Annotated[bool, typer.Option("--all", "-a", help="List those that were answered too.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the open requests for more."""
    with connect() as client:
        found = list(client.budget_requests(open_only=not everything))
    if as_json:
        print_json(found)
    elif found:
        change_views.print_requests(found)
    else:
        note(f"There is no {'' if everything else 'open '}request. `rota budget ask` makes one.")


@app.command()
def history(
    change: Annotated[
        int | None, typer.Argument(metavar="ID", parser=whole_number, help="Show one change in full.")
    ] = None,
    within: Annotated[str, typer.Option("--budget", metavar="BUDGET", help="Only what bears on this one.")] = "",
    pending: Annotated[bool, typer.Option("--pending", help="Only those with a start or an end to come.")] = False,
    limit: Annotated[int, typer.Option(metavar="N", min=1, max=10**9, help="The most to list.")] = 30,
    as_json: AsJson = False,
) -> None:
    """List the changes, newest first: who, when, why, and what."""
    with connect() as client:
        if change is not None:
            (print_json if as_json else change_views.print_change)(client.budget_change(change))
            return
        changes = list(islice(client.budget_history(budget_path(within), pending=pending), limit + 1))
    if as_json:
        print_json(changes[:limit])
    elif changes:
        change_views.print_history(changes[:limit])
    else:
        note("There is no such change yet.")
    if len(changes) > limit:
        note("There are older ones: raise --limit.")


@app.command()
def export(within: Within = "", as_json: AsJson = False) -> None:
    """Print the budgets as YAML, for `rota budget apply`."""
    with connect() as client:
        text = client.export_budgets(budget_path(within))
    if as_json:
        print_json({"yaml": text})
    else:
        sys.stdout.buffer.write(text.encode())
