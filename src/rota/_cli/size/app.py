"""`rota size`: the table of its commands."""

import typer

from rota._cli.quick import QuickGroup
from rota._cli.size import catalogue, design, fabric, inference, pilot, predict

app = typer.Typer(cls=QuickGroup, help="Predict step times and design a cluster for a workload, with no server.")

app.command()(predict.predict)
app.command()(inference.inference)
app.command()(pilot.pilot)
app.command()(design.design)
app.command()(fabric.fabric)
app.command()(catalogue.catalogue)
