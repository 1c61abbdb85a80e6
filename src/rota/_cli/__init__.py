"""The `rota` command.

Standard output carries data, a job's output or its id, and nothing else. Messages go to standard error.
Commands import what is slow only when they run, so that `rota --help` and `rota queue` start fast.
"""

import signal
import sys
from typing import Annotated, NoReturn

import typer

import rota
from rota._cli import (
    audit,
    backup,
    budget,
    cancel,
    compare,
    config,
    execute,
    export,
    forward,
    generate,
    jobs,
    login,
    machines,
    node,
    notify,
    orders,
    queue,
    resubmit,
    run,
    secret,
    server,
    shell,
    simulate,
    users,
)
from rota._cli.quick import QuickCommand, QuickGroup
from rota._cli.terminal import complain, discard_output
from rota._errors import InputError, RotaError

app = typer.Typer(
    name="rota",
    cls=QuickGroup,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,  # they would print local variables, and so tokens
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
app.command(cls=run.RunCommand)(run.run)
app.command()(resubmit.resubmit)
app.command(cls=QuickCommand)(queue.queue)
app.command()(jobs.show)
app.command()(jobs.logs)
app.command("exec")(execute.execute)
app.command(context_settings={"allow_interspersed_args": False})(shell.shell)
app.command()(shell.attach)
app.command()(forward.forward)
app.command()(jobs.wait)
app.command()(cancel.cancel)
app.command()(orders.hold)
app.command()(orders.release)
app.command()(orders.requeue)
app.command()(orders.edit)
app.command()(jobs.why)
app.command(cls=QuickCommand)(budget.budget)
app.command()(orders.protect)
app.command()(orders.pause)
app.command()(orders.unpause)
app.add_typer(node.app, name="node")
app.add_typer(config.app, name="config")
app.add_typer(notify.app, name="notify")
app.add_typer(secret.app, name="secret")
app.command()(login.login)
app.command()(login.logout)
app.command()(login.whoami)
app.add_typer(users.token_app, name="token")
app.add_typer(users.user_app, name="user")
app.command()(audit.audit)
app.command()(server.up)
app.command(cls=QuickCommand)(server.down)
app.command()(backup.backup)
app.command()(backup.restore)
app.command()(machines.join)
app.command()(machines.leave)
app.command()(machines.head)
app.command()(simulate.simulate)
app.command()(compare.compare)
app.command()(generate.generate)
app.command()(export.export)


def _print_version(asked: bool) -> None:
    if asked:
        print(f"rota {rota.__version__}")
        raise typer.Exit


@app.callback()
def _rota(
    _version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    """Share GPUs by budgets of GPU time. To begin: rota run -- python train.py"""


def main() -> NoReturn:
    # httpx would load a command line of its own, and with it Click, Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    try:
        status = app(sys.argv[1:] or ["--help"], prog_name="rota", standalone_mode=False)
        sys.stdout.flush()
    except typer.TyperException as error:
        complain(_usage_message(error))
        status = error.exit_code
    except BrokenPipeError:
        discard_output(sys.stdout)
        status = 128 + signal.SIGPIPE
    except (RotaError, OSError) as error:
        complain(str(error))
        status = 2 if isinstance(error, InputError) else 1
    sys.exit(status)


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message()
    if context := getattr(error, "ctx", None):
        message += f"{'' if message.endswith(('.', '?')) else '.'} See `{context.command_path} --help`."
    return message
