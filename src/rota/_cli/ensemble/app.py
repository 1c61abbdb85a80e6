"""`rota ensemble`."""

from typing import Annotated, Any

import typer
from typer.core import TyperArgument, TyperCommand, TyperOption

from rota._cli.common import AsJson
from rota._cli.quick import QuickGroup

app = typer.Typer(
    cls=QuickGroup,
    help="Run many short commands, on this machine or over a job's nodes. It needs no server.",
)


class _TextOption(TyperOption):
    def process_value(self, ctx: Any, value: Any) -> Any:
        if self.callback:  # --help
            return super().process_value(ctx, value or False)
        return value


class _TextArgument(TyperArgument):
    def process_value(self, ctx: Any, value: Any) -> Any:
        return super().process_value(ctx, value) if self.required and value is None else value


class _TextCommand(TyperCommand):
    """Every value stays text, so Typer need not load Pydantic, which takes as long as hundreds of short tasks."""

    def get_params(self, ctx: Any) -> list[Any]:
        parameters = super().get_params(ctx)
        for parameter in parameters:
            parameter.__class__ = _TextOption if isinstance(parameter, TyperOption) else _TextArgument
        return parameters


def _option(metavar: str, text: str) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=False)


_WHICH = "Its file, its name or its journal. By default, the last one run in this folder."
_Which = Annotated[str | None, typer.Argument(metavar="[ENSEMBLE]", help=_WHICH, show_default=False)]


@app.command(cls=_TextCommand)
def run(
    context: typer.Context,
    what: Annotated[list[str] | None, typer.Argument(metavar="FILE | -- COMMAND...", hidden=True)] = None,
    workers: Annotated[str | None, _option("N", "Workers on each node. By default, one for each core.")] = None,
    grid: Annotated[list[str] | None, _option("NAME=VALUES", "Fill {NAME} from a,b,c or 1..100. Repeat it.")] = None,
    rows: Annotated[str | None, _option("CSV", "Fill each {column} from the rows of this table.")] = None,
    cores: Annotated[str | None, _option("N", "Cores for each task.")] = None,
    gpus: Annotated[str | None, _option("N", "GPUs for each task, or a part of one: 0.25, 1/3.")] = None,
    nodes: Annotated[str | None, _option("N", "Whole nodes for each task.")] = None,
    mpi: Annotated[str | None, _option("RANKS", "Start each task by MPI, with this many ranks a node.")] = None,
    estimate: Annotated[str | None, _option("TIME", "How long a task should take, for --order.")] = None,
    time_limit: Annotated[str | None, _option("TIME", "Fail a task that takes longer, like 90s or 2h.")] = None,
    retries: Annotated[str | None, _option("N", "Further tries for a task that fails.")] = None,
    tag: Annotated[str | None, _option("TAG", "The tasks' tag, for --routing tag.")] = None,
    max_failures: Annotated[str | None, _option("N", "Stop once this many tasks have failed.")] = None,
    retry_failed: Annotated[bool, typer.Option("--retry-failed", help="Run the tasks that failed again.")] = False,
    fresh: Annotated[bool, typer.Option("--fresh", help="Forget the results so far, and run every task.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Check and print the commands, and run none.")] = False,
    journal: Annotated[str | None, _option("PATH", "The journal. By default it is in .rota-ensembles.")] = None,
    no_journal: Annotated[bool, typer.Option("--no-journal", help="Keep nothing, and print the output.")] = False,
    order: Annotated[str | None, _option("POLICY", "arrival (the default), shortest, longest or largest.")] = None,
    routing: Annotated[str | None, _option("POLICY", "least-loaded (the default), round-robin or tag.")] = None,
    depth: Annotated[str | None, _option("N", "Levels of managers above the nodes; 1 is flat.")] = None,
    fan_out: Annotated[str | None, _option("N", "The most children that a manager has.")] = None,
    no_steal: Annotated[bool, typer.Option("--no-steal", help="Idle branches leave others' queues alone.")] = False,
    ray_address: Annotated[str | None, _option("HOST:PORT", "Run over the nodes of this Ray cluster.")] = None,
    emulate_nodes: Annotated[str | None, _option("N", "Try a tree on this machine, as if it were N nodes.")] = None,
    report: Annotated[bool, typer.Option("--report", help="Show its progress on your server's dashboard.")] = False,
    quiet: Annotated[bool, typer.Option("--quiet", "-q", help="Say nothing unless something fails.")] = False,
) -> None:
    """Run a file of commands, a YAML file, or a template. The same command resumes.

    \b
      rota ensemble run commands.txt --workers 8
      rota ensemble run --grid lr=0.1,0.01 --grid seed=1..100 -- python fit.py {lr} {seed}
      rota ensemble run --rows samples.csv -- 'gzip -c {path} > {name}.gz'
      rota ensemble run pipeline.yaml

    It exits 0 only if every task has succeeded. A task that was interrupted runs again, so it may run twice.
    """
    from rota._cli.ensemble.run import run_ensemble

    raise typer.Exit(run_ensemble(context.params))


@app.command(cls=_TextCommand)
def status(which: _Which = None, as_json: AsJson = False) -> None:
    """Show how far an ensemble has come, also while it runs."""
    from rota._cli.ensemble.views import show_status

    show_status(which, as_json)


@app.command(cls=_TextCommand)
def failures(
    which: _Which = None,
    everything: Annotated[bool, typer.Option("--all", "-a", help="List them all, not only the first 20.")] = False,
    as_json: AsJson = False,
) -> None:
    """List the tasks that failed, each with its cause and the end of its output."""
    from rota._cli.ensemble.views import show_failures

    show_failures(which, everything, as_json)


@app.command(cls=_TextCommand)
def output(
    task: Annotated[str | None, typer.Argument(metavar="[TASK]", help="Like 7 or train.7. By default, all.")] = None,
    which: Annotated[str | None, typer.Option("--of", metavar="ENSEMBLE", help=_WHICH)] = None,
) -> None:
    """Print what a task wrote. A task's number is its line in the file, or its place in the grid."""
    from rota._cli.ensemble.views import show_output

    show_output(which, task)


@app.command(cls=_TextCommand)
def plot(which: _Which = None, out: Annotated[str, typer.Option(metavar="FILE")] = "ensemble.html") -> None:
    """Draw the use of the cores over time, as one HTML file."""
    from rota._cli.ensemble.views import write_plot

    write_plot(which, out)
