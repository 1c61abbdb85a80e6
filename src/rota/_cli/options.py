"""Short ways to declare a command's flags."""

from typing import Any

import typer

from rota._cli.common import whole_number


def option(metavar: str, text: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=text, show_default=False)


def number(text: str) -> Any:
    return typer.Option(metavar="N", parser=whole_number, help=text)


def switch(text: str, *names: str) -> Any:
    return typer.Option(*names, help=text)
