"""The table of commands. Only the one that is asked for is imported and built, so none slows another's start."""

from importlib import import_module
from typing import Annotated, Any, NamedTuple

import typer

import rota
from rota._cli.quick import QuickGroup


class _Entry(NamedTuple):
    """Both names are `module.attribute` in this package."""

    target: str  # a function, or a Typer with commands of its own
    cls: str | None = None
    context_settings: dict[str, Any] | None = None


_QUICK = "quick.QuickCommand"
COMMANDS = {
    "run": _Entry("jobs.run.run", "jobs.run.RunCommand"),
    "resubmit": _Entry("jobs.resubmit.resubmit"),
    "queue": _Entry("jobs.queue.queue", _QUICK),
    "show": _Entry("jobs.looking.show"),
    "logs": _Entry("jobs.looking.logs"),
    "exec": _Entry("inside.execute.execute"),
    "shell": _Entry("inside.shell.shell", context_settings={"allow_interspersed_args": False}),
    "attach": _Entry("inside.shell.attach"),
    "forward": _Entry("inside.forward.forward"),
    "wait": _Entry("jobs.looking.wait"),
    "cancel": _Entry("jobs.cancel.cancel"),
    "hold": _Entry("jobs.orders.hold"),
    "release": _Entry("jobs.orders.release"),
    "requeue": _Entry("jobs.orders.requeue"),
    "edit": _Entry("jobs.orders.edit"),
    "why": _Entry("jobs.looking.why"),
    "budget": _Entry("budgets.app.app"),
    "report": _Entry("budgets.report.report"),
    "protect": _Entry("jobs.orders.protect"),
    "pause": _Entry("jobs.orders.pause"),
    "unpause": _Entry("jobs.orders.unpause"),
    "node": _Entry("nodes.app.app"),
    "config": _Entry("server.config.app"),
    "notify": _Entry("server.notify.app"),
    "secret": _Entry("jobs.secret.app"),
    "web": _Entry("users.web.web"),
    "login": _Entry("users.login.login"),
    "logout": _Entry("users.login.logout"),
    "whoami": _Entry("users.login.whoami"),
    "token": _Entry("users.app.token_app"),
    "user": _Entry("users.app.user_app"),
    "audit": _Entry("users.audit.audit"),
    "up": _Entry("server.up.up"),
    "down": _Entry("server.up.down", _QUICK),
    "backup": _Entry("server.backup.backup"),
    "restore": _Entry("server.backup.restore"),
    "join": _Entry("nodes.machines.join"),
    "leave": _Entry("nodes.machines.leave"),
    "head": _Entry("nodes.machines.head"),
    "ensemble": _Entry("ensemble.app.app"),
    "mig": _Entry("mig.app.app"),
    "size": _Entry("size.app.app"),
    "simulate": _Entry("scenarios.simulate.simulate"),
    "compare": _Entry("scenarios.compare.compare"),
    "generate": _Entry("scenarios.generate.generate"),
    "export": _Entry("scenarios.export.export"),
    "import": _Entry("importing.app.app"),
    "replay": _Entry("scenarios.replay.replay"),
    "slurm": _Entry("slurm.app"),
}


def app_for(first_word: str) -> typer.Typer:
    """`rota` with the command of that name. Any other word gets them all: for help, completion or a typo's hint."""
    alone = first_word in COMMANDS
    app = typer.Typer(
        name="rota",
        cls=QuickGroup,
        add_completion=not alone,
        rich_markup_mode=None,
        pretty_exceptions_enable=False,  # they would print local variables, and so tokens
        context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
    )
    app.callback()(_rota)
    for name in [first_word] if alone else COMMANDS:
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


def _rota(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Share GPUs by budgets of GPU time. To begin: rota run -- python train.py"""
