"""`rota mig`: the table of its commands."""

import typer

from rota._cli.mig import generate, plan, profile, run, train
from rota._cli.quick import QuickGroup

app = typer.Typer(cls=QuickGroup, help="Share the MIG slices of a GPU among tasks, with no server.")

app.command()(plan.plan)
app.command()(run.run)
app.command()(profile.profile)
app.command()(generate.generate)
app.command()(train.train)
