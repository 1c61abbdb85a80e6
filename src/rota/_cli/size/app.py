"""`rota size`: the table of its commands."""

import typer

from rota._cli.quick import QuickGroup
from rota._cli.size import catalogue as size_catalogue
from rota._cli.size import design as size_design
from rota._cli.size import fabric as size_fabric
from rota._cli.size import inference as size_inference
from rota._cli.size import pilot as size_pilot
from rota._cli.size import predict as size_predict

app = typer.Typer(cls=QuickGroup, help="Predict step times and design a cluster for a workload, with no server.")

app.command()(size_predict.predict)
app.command()(size_inference.inference)
app.command()(size_pilot.pilot)
app.command()(size_design.design)
app.command()(size_fabric.fabric)
app.command()(size_catalogue.catalogue)
