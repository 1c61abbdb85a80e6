"""`rota node` and the commands under it."""

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rota._api.records import Node
from rota._cli.common import AsJson, connect, parse_moment, parsed, whole_number
from rota._cli.nodes import views
from rota._cli.quick import QuickGroup
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._model.units import listed, parse_duration

if TYPE_CHECKING:
    from rota._client.client import Client

_TARGETS_HELP = "Nodes: gpu-01, 'gpu-[01-04]', a domain like rack=r01, or all."
_CHECK_PATIENCE = 10.0  # seconds for which `resume` waits to hear how the checks went
_CHECK_POLL = 0.1

Targets = Annotated[list[str], typer.Argument(metavar="NAMES...", help=_TARGETS_HELP)]
Why = Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Shown beside the nodes.")]


class _ShowsByDefault(QuickGroup):
    """Whatever does not begin with one of the group's commands is for `show`."""

    default_command = "show"

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if args[:1] == ["--json"] and args[1:2] and args[1] in self.commands:
            args = [args[1], "--json", *args[2:]]  # or the command would be taken for a node's name
        named = bool(args) and (args[0] in self.commands or args[0] in ctx.help_option_names)
        return super().parse_args(ctx, args if named else [self.default_command, *args])


app = typer.Typer(cls=_ShowsByDefault, help="Show the nodes, or take them out of service and back.")
maintenance = typer.Typer(cls=_ShowsByDefault, help="List, plan or cancel maintenance windows.")
app.add_typer(maintenance, name="maintenance")


@app.command()
def show(
    targets: Annotated[list[str] | None, typer.Argument(metavar="[NAMES...]", help=_TARGETS_HELP)] = None,
    summary: Annotated[bool, typer.Option("--summary", help="Only the domains, repairs and maintenance.")] = False,
    as_json: AsJson = False,
) -> None:
    """Show the topology tree, or the named nodes. `rota node NAMES` is short for this."""
    if summary and targets:
        raise InputError("--summary is of the whole cluster, so it takes no names.")
    with connect() as client:
        if as_json:
            print_json(client.overview() if summary else client.nodes(*targets or ()))
        elif targets:
            views.print_named(client.nodes(*targets), client.maintenance(), client.server())
        else:
            views.print_tree(client.overview(), [] if summary else client.nodes(), client.server())


@app.command()
def drain(targets: Targets, reason: Why = "", as_json: AsJson = False) -> None:
    """Give nodes no new work. Their jobs leave as their protection ends."""
    with connect() as client:
        _report(client.drain(*targets, reason=reason), as_json)


@app.command()
def down(targets: Targets, reason: Why = "", as_json: AsJson = False) -> None:
    """Say that nodes have failed. What runs on them is killed at once."""
    with connect() as client:
        _report(client.mark_down(*targets, reason=reason), as_json)


@app.command()
def off(targets: Targets, reason: Why = "", as_json: AsJson = False) -> None:
    """Vouch that silent nodes are off, so that their jobs start elsewhere. If not, a job may run twice."""
    with connect() as client:
        _report(client.declare_off(*targets, reason=reason), as_json)


@app.command()
def remove(targets: Targets, as_json: AsJson = False) -> None:
    """Forget nodes that have left the cluster for good."""
    with connect() as client:
        names = client.remove_nodes(*targets)
    note(f"Removed {listed(names)}.")
    if as_json:
        print_json(names)


@app.command()
def resume(
    targets: Targets,
    force: Annotated[
        bool, typer.Option("--force", help="Skip the checks, and ignore each failing one until it has passed once.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """Return nodes that were drained, were down or needed a person. They are checked first."""
    with connect() as client:
        _report(_once_checked(client, targets, client.resume(*targets, force=force)), as_json)


@maintenance.command("show")
def show_maintenance(as_json: AsJson = False) -> None:
    """List the windows that are planned or open. `rota node maintenance` is short for this."""
    with connect() as client:
        windows = client.maintenance()
    if as_json:
        print_json(windows)
    elif windows:
        views.print_windows(windows)
    else:
        note("No maintenance is planned. See `rota node maintenance plan --help`.")


@maintenance.command()
def plan(
    targets: Targets,
    length: Annotated[str, typer.Option("--for", metavar="TIME", help="How long it lasts, like 2h.")],
    at: Annotated[str | None, typer.Option(metavar="WHEN", help="When it opens, like '2027-03-01 09:00'.")] = None,
    delay: Annotated[str | None, typer.Option("--in", metavar="TIME", help="Or how soon it opens.")] = None,
    reason: Why = "",
    as_json: AsJson = False,
) -> None:
    """Have nodes empty for a time. Until then they take the jobs that can be gone when it opens."""
    if (at is None) == (delay is None):
        raise InputError("Say when the window opens, with either --at or --in.")
    start = parsed("--at", at, parse_moment)
    if start is None:
        start = time.time() + (parsed("--in", delay, parse_duration) or 0.0)
    until = start + (parsed("--for", length, parse_duration) or 0.0)
    with connect() as client:
        window = client.plan_maintenance(*targets, start=start, until=until, reason=reason)
    if as_json:
        print_json(window)
    else:
        for line in views.planned(window):
            note(line)


@maintenance.command()
def cancel(
    window_id: Annotated[int, typer.Argument(metavar="ID", parser=whole_number, hidden=True)], as_json: AsJson = False
) -> None:
    """Call a window off, or end it early."""
    with connect() as client:
        window = client.cancel_maintenance(window_id)
    note(f"Window {window.id} on {','.join(window.nodes)} {'has ended' if window.start < time.time() else 'is off'}.")
    if as_json:
        print_json(window)


def _once_checked(client: "Client", targets: Sequence[str], nodes: list[Node]) -> list[Node]:
    deadline = time.monotonic() + _CHECK_PATIENCE
    while any(cause.kind == "checking" for node in nodes for cause in node.causes) and time.monotonic() < deadline:
        time.sleep(_CHECK_POLL)
        nodes = client.nodes(*targets)
    return nodes


def _report(nodes: Sequence[Node], as_json: bool) -> None:
    if as_json:
        print_json(nodes)
    else:
        for line in views.outcomes(nodes):
            note(line)
