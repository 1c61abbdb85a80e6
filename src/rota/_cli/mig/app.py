"""`rota mig`: the table of its commands."""

import typer

from rota._cli.mig import generate as mig_generate
from rota._cli.mig import plan as mig_plan
from rota._cli.mig import profile as mig_profile
from rota._cli.mig import run as mig_run
from rota._cli.mig import train as mig_train
from rota._cli.quick import QuickGroup

app = typer.Typer(cls=QuickGroup, help="Share the MIG slices of a GPU among tasks, with no server.")

app.command()(mig_plan.plan)
app.command()(mig_run.run)
app.command()(mig_profile.profile)
app.command()(mig_generate.generate)
app.command()(mig_train.train)
