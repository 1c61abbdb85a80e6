"""`rota web`."""

import html
import os
import sys
import webbrowser
from typing import Annotated

import typer

from rota._api.arrays import JobName
from rota._cli.common import AsJson, id_of, job_name
from rota._cli.terminal import note, print_json
from rota._client.sessions import SessionsClient
from rota._disk import write_private
from rota._home import Home


def web(
    job: Annotated[JobName | None, typer.Argument(metavar="[ID]", parser=job_name, hidden=True)] = None,
    only_print: Annotated[bool, typer.Option("--print", help="Print the link, and open no browser.")] = False,
    as_json: AsJson = False,
) -> None:
    """Open the dashboard in a browser, signed in. With a job's ID, open that job's page."""
    with SessionsClient() as client:
        link = client.sign_in_link("/" if job is None else f"/jobs/{client.job(id_of(client, job)).id}")
    if as_json:
        print_json({"link": link})
        return
    will_open = not only_print and _has_browser()
    opening = "Opening the dashboard. If it does not appear, use" if will_open else "Open"
    note(f"{opening} this link, which signs you in. It works once, within 2 minutes.")
    print(link, flush=True)
    if will_open:
        _open_privately(link)


def _has_browser() -> bool:
    """Without a display, Python would start a text browser, which cannot run the dashboard."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")))


def _open_privately(link: str) -> None:
    """By way of a private file: other users can read a browser's arguments, and could spend the code first."""
    page = Home.locate().path / "open-dashboard.html"
    try:
        page.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        write_private(page, f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(link)}">\n')
    except OSError as error:
        note(f"No browser was opened, as {page} cannot be written: {error.strerror}.")
        return
    webbrowser.open(page.as_uri())
