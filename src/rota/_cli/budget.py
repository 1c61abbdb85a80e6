"""`rota budget`."""

from typing import Annotated

import typer

from rota._cli import budget_views, wording
from rota._cli.common import AsJson, connect
from rota._cli.terminal import Style, print_json, print_line


def budget(
    explain: Annotated[bool, typer.Option("--explain", help="Show how each standing is worked out.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show each budget's use against its allocation."""
    with connect() as client:
        budgets, server = client.budgets(), client.server()
    if as_json:
        print_json(budgets)
        return
    notes = budget_views.print_workings(budgets) if explain else budget_views.print_tree(budgets, server.lookback)
    print_line()
    for line in (*notes, *([wording.EMULATED_NOTICE] if server.emulated else [])):
        print_line(line, Style.DIM)
