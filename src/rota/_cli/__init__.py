"""The `rota` command.

Standard output carries data, a job's output or its id, and nothing else. Messages go to standard error.
Commands import what is slow only when they run, so that `rota --help` and `rota queue` start fast.
"""

import atexit
import codecs
import gc
import io
import os
import signal
import sys
import warnings
from typing import Any, NoReturn

import typer

from rota._cli.commands import app_for
from rota._cli.terminal import complain, discard_output, note
from rota._errors import InputError, InputWarning, RotaError


def main() -> NoReturn:
    atexit.register(gc.freeze)  # spares the last collections, which take a tenth of a short command
    # httpx would load a command line of its own, and with it Click, Rich and Pygments.
    sys.modules.setdefault("httpx._main", None)  # type: ignore[arg-type]
    _escape_what_the_locale_lacks()
    if shell := os.environ.get("_ROTA_SHELL"):  # Tab was pressed
        from rota._cli.completion import answer

        answer(shell)
        sys.exit()
    _show_input_warnings_as_notes()
    try:
        words = sys.argv[1:] or ["--help"]
        status = app_for(words[0])(words, prog_name="rota", standalone_mode=False)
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


def _show_input_warnings_as_notes() -> None:
    usual = warnings.showwarning

    def show(message: Warning | str, *rest: Any, **options: Any) -> None:
        if isinstance(message, InputWarning):
            note(str(message))
        else:
            usual(message, *rest, **options)

    warnings.showwarning = show
    warnings.simplefilter("once", InputWarning)


def _escape_what_the_locale_lacks() -> None:
    if not isinstance(sys.stdout, io.TextIOWrapper) or sys.stdout.errors not in ("strict", "surrogateescape"):
        return
    usual = codecs.lookup_error(sys.stdout.errors)  # in the C locale, this passes a path's raw bytes through

    def escape(error: UnicodeError) -> tuple[str | bytes, int]:
        assert isinstance(error, UnicodeEncodeError)  # the stream is only written to
        try:
            return usual(error)
        except UnicodeEncodeError:
            return codecs.backslashreplace_errors(error)

    codecs.register_error("rota-escape", escape)
    sys.stdout.reconfigure(errors="rota-escape")


def _usage_message(error: typer.TyperException) -> str:
    message = error.format_message()
    if context := getattr(error, "ctx", None):
        message += f"{'' if message.endswith(('.', '?')) else '.'} See `{context.command_path} --help`."
    return message
