"""The commands that look at the cluster as a whole."""

from collections.abc import Sequence
from typing import Annotated

import typer

from rota._api.records import Node
from rota._cli import budget_views, wording
from rota._cli.common import AsJson, connect
from rota._cli.terminal import Cell, Style, Styled, print_json, print_line, print_table
from rota._model.cluster import NodeState
from rota._model.reasons import listed_jobs
from rota._model.units import format_memory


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


def node(as_json: AsJson = False) -> None:
    """List the nodes, and what runs on each."""
    with connect() as client:
        nodes, server = client.nodes(), client.server()
    if as_json:
        print_json(nodes)
        return
    headings = ["NODE", "STATE", "TYPE", ">GPUS", ">IDLE", ">CPUS", ">MEMORY", "JOBS"]
    print_table(headings, [_node_row(each) for each in nodes], clip=True)
    if server.emulated:
        print_line(wording.EMULATED_NOTICE, Style.DIM)
    if server.why_no_gpus:
        print_line(server.why_no_gpus, Style.DIM)


def _node_row(node: Node) -> Sequence[Cell]:
    jobs = ", ".join(map(str, node.jobs))
    promised = f"promised to {listed_jobs(node.promised_to)}" if node.promised_to else ""
    return (
        node.name,
        Styled(node.state, Style.GREEN if node.state is NodeState.UP else Style.RED),
        node.gpu_type or "-",
        str(node.gpus),
        str(node.idle_gpus),
        str(node.cpus or "-"),
        format_memory(node.memory) if node.memory else "-",
        "; ".join(filter(None, [jobs, promised, node.reason.text if node.reason else ""])) or "-",
    )
