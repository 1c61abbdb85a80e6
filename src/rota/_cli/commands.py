"""The table of commands. Only the one that is asked for is imported and built, so none slows another's start."""

from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer

import rota
from rota._cli.quick import QuickGroup
from rota._cli.terminal import note


class _Entry(NamedTuple):
    """`target` and `cls` are `module.attribute` in this package."""

    target: str  # a function, or a Typer with commands of its own
    summary: str  # for `rota --help` and completion, which load no command
    cls: str | None = None
    context_settings: dict[str, Any] | None = None


_QUICK = "quick.QuickCommand"
_COMMANDS_BY_HEADING = {
    "Running jobs": {
        "run": _Entry("jobs.run.run", "Run a job, and show its output.", "jobs.run.RunCommand"),
        "resubmit": _Entry("jobs.resubmit.resubmit", "Submit a job like an earlier one."),
        "queue": _Entry("jobs.queue.queue", "List the running and waiting jobs.", _QUICK),
        "show": _Entry("jobs.show.show", "Show a job and its attempts."),
        "logs": _Entry("jobs.logs.logs", "Print a job's output."),
        "why": _Entry("jobs.why.why", "Say why a job waits, and when it will start."),
        "wait": _Entry("jobs.wait.wait", "Wait for a job to end."),
        "cancel": _Entry("jobs.cancel.cancel", "Cancel jobs."),
        "hold": _Entry("jobs.orders.hold", "Keep waiting jobs from starting."),
        "release": _Entry("jobs.orders.release", "Let held jobs start."),
        "requeue": _Entry("jobs.orders.requeue", "Have running jobs checkpoint and queue again."),
        "edit": _Entry("jobs.orders.edit", "Change a waiting job's limits."),
    },
    "Working inside a job": {
        "shell": _Entry(
            "inside.shell.shell", "Get a terminal with GPUs.", context_settings={"allow_interspersed_args": False}
        ),
        "attach": _Entry("inside.shell.attach", "Return to a shell of yours."),
        "exec": _Entry("inside.execute.execute", "Run a command inside a running job."),
        "forward": _Entry("inside.forward.forward", "Reach a port inside a job."),
    },
    "Your account and set-up": {
        "doctor": _Entry("doctor.doctor", "Check this machine's set-up, and say how to fix it."),
        "web": _Entry("users.web.web", "Open the dashboard, signed in."),
        "login": _Entry("users.login.login", "Use a shared server from now on."),
        "logout": _Entry("users.login.logout", "Forget the login."),
        "whoami": _Entry("users.login.whoami", "Say whom the server takes you for."),
        "token": _Entry("users.token.app", "Make, list and revoke tokens."),
        "secret": _Entry("jobs.secret.app", "Keep passwords and tokens for your jobs."),
        "slurm": _Entry("slurm.app", "Install stand-ins for sbatch, squeue and the rest."),
    },
    "For budget managers": {
        "budget": _Entry("budgets.app.app", "Show or change the budgets."),
        "report": _Entry("budgets.report.report", "Write a statement for a budget review."),
    },
    "For operators": {
        "up": _Entry("server.up.up", "Start a server."),
        "down": _Entry("server.down.down", "Stop the server.", _QUICK),
        "join": _Entry("nodes.machines.join", "Make this machine a node of a cluster."),
        "leave": _Entry("nodes.machines.leave", "Take this machine out of its cluster."),
        "head": _Entry("nodes.machines.head", "Run Ray's head apart from any server."),
        "node": _Entry("nodes.app.app", "Show the nodes, or take them out of service and back."),
        "config": _Entry("server.config.app", "Show or change the cluster file in force."),
        "user": _Entry("users.user.app", "Add, list, change and remove users."),
        "audit": _Entry("users.audit.audit", "Show who changed what."),
        "notify": _Entry("server.notify.app", "Try the notices, or list those that wait."),
        "pause": _Entry("jobs.orders.pause", "Start no job until `rota unpause`."),
        "unpause": _Entry("jobs.orders.unpause", "Let jobs start again."),
        "protect": _Entry("jobs.orders.protect", "Grant one job longer protection."),
        "backup": _Entry("server.backup.backup", "Copy the database into a file."),
        "restore": _Entry("server.backup.restore", "Put a backup into a database."),
    },
    "Trying a policy": {
        "simulate": _Entry("scenarios.simulate.simulate", "Run a scenario's jobs through the scheduler."),
        "compare": _Entry("scenarios.compare.compare", "Simulate under several policies or settings."),
        "generate": _Entry("scenarios.generate.generate", "Write a scenario from a description."),
        "export": _Entry("scenarios.export.export", "Write the server's history as a scenario."),
        "import": _Entry("importing.app.app", "Turn Slurm's records, or a trace, into a scenario."),
        "replay": _Entry("scenarios.replay.replay", "Compare imported history with what Rota would do."),
    },
    "With no server": {
        "ensemble": _Entry("ensemble.app.app", "Run many short commands."),
        "mig": _Entry("mig.app.app", "Share a GPU's MIG slices among tasks."),
        "size": _Entry("size.app.app", "Predict step times, and design a cluster."),
    },
}
COMMANDS = {name: entry for entries in _COMMANDS_BY_HEADING.values() for name, entry in entries.items()}
_COMPLETION_FLAGS = ("--install-completion", "--show-completion")
_OWN_FLAGS = ("-h", "--help", "--version", *_COMPLETION_FLAGS)


class _Root(QuickGroup):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        if len(args) == 2 and args[0] in _COMPLETION_FLAGS:  # Typer has no flag whose value may be left out
            ctx.meta["shell"], args = args[1], args[:1]
        return super().parse_args(ctx, args)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        width = max(map(len, COMMANDS))
        for heading, entries in _COMMANDS_BY_HEADING.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in entries.items()])


def app_for(first_word: str) -> typer.Typer:
    """`rota` with the command of that name. A flag of its own needs none; any other word, all, for a typo's hint."""
    names = [first_word] if first_word in COMMANDS else [] if first_word in _OWN_FLAGS else COMMANDS
    app = typer.Typer(
        name="rota",
        cls=_Root,
        add_completion=False,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, and so tokens
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_rota)
    for name in names:
        entry = COMMANDS[name]
        target = _load(entry.target)
        if isinstance(target, typer.Typer):
            app.add_typer(target, name=name)
        else:
            cls = _load(entry.cls) if entry.cls else None
            app.command(name, cls=cls, context_settings=entry.context_settings)(target)
    return app


def _load(name: str) -> Any:
    module, attribute = name.rsplit(".", 1)
    return getattr(import_module(f"rota._cli.{module}"), attribute)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rota {rota.__version__}")
        raise typer.Exit


def _install_completion(ctx: typer.Context, asked: bool) -> None:
    if asked:
        from rota._shells import Shell

        shell = Shell.find(ctx.meta.get("shell"))
        shell.install()
        loader = f", which {shell.startup_file} loads" if shell.startup_file else ""
        note(f"Completion for {shell.name} is in {shell.script_file}{loader}. It works from your next shell on.")
        raise typer.Exit


def _show_completion(ctx: typer.Context, asked: bool) -> None:
    if asked:
        from rota._shells import Shell

        print(Shell.find(ctx.meta.get("shell")).script(), end="")
        raise typer.Exit


def _switch(flag: str, callback: Any, text: str) -> Any:
    return typer.Option(flag, callback=callback, is_eager=True, help=text)


def _rota(
    _version: Annotated[bool, _switch("--version", _print_version, "Show the version and exit.")] = False,
    _install: Annotated[
        bool, _switch("--install-completion", _install_completion, "Set up Tab in this shell, or in one named.")
    ] = False,
    _show: Annotated[bool, _switch("--show-completion", _show_completion, "Print the script that does so.")] = False,
) -> None:
    """Share GPUs by budgets of GPU time. To begin: rota run -- python train.py"""
