"""`rota import`: the table of its commands."""

from pathlib import Path
from typing import Any

import typer

from rota._cli.importing import jobs, site
from rota._cli.quick import QuickGroup
from rota._errors import InputError

_HELP = """Turn Slurm's records and settings, or a trace, into a scenario to simulate.

KIND is one of the commands below, as in `rota import sacct jobs.txt`. Each adds to one folder, in any order, and only
jobs are needed. Then `rota replay` sets what happened beside what Rota would have done.
"""


class _Kinds(QuickGroup):
    def resolve_command(self, ctx: Any, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing and (Path(args[0]).suffix or "/" in args[0]):
            kinds = ", ".join(self.commands)
            raise InputError(f"Say what kind of file {args[0]} is: `rota import KIND FILE`. The kinds are {kinds}.")
        return super().resolve_command(ctx, args)


app = typer.Typer(cls=_Kinds, help=_HELP, subcommand_metavar="KIND FILE")

app.command()(jobs.sacct)
app.command()(jobs.swf)
app.command()(jobs.csv)
app.command()(site.budgets)
app.command()(site.nodes)
app.command()(site.topology)
app.command()(site.faults)
