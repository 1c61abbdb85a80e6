"""`rota down`."""

import os

from rota._api.records import Farewell
from rota._cli import wording
from rota._cli.common import connect
from rota._cli.nodes import machines
from rota._cli.server.background import settled_address, wait_until_gone
from rota._cli.terminal import note, print_table
from rota._client.login import login_file
from rota._errors import RotaError, UnreachableError
from rota._home import Home
from rota._model.units import counted


def down() -> None:
    """Stop the server. Its jobs keep running."""
    home = Home.locate()
    address = settled_address(home)
    if address and address.standby:  # whatever ROTA_URL says, as that leads to the other server
        with connect(address.url, home.token()) as client:
            client.stop_server()
        wait_until_gone(home, address)
        note("The standby has stopped.")
        return
    url = os.environ.get("ROTA_URL", "").rstrip("/") or (address and address.url)
    if not url:
        note(f"No server is running for {home.path}.")
        if login_file(home).exists():
            note("The server that you are logged in to was left alone. To stop it, name it in ROTA_URL.")
        return
    named = {each.strip().rstrip("/") for each in url.split(",")}
    own = address if address and named & {address.url, address.public_url} else None
    with connect(own.url, home.token()) if own else connect(url) as client:
        try:
            farewell = client.stop_server()
        except UnreachableError as error:  # as when it cannot write its audit log
            raise RotaError(f"{error} `kill {own.pid}` stops it even so." if own else str(error)) from error
    if own:
        wait_until_gone(home, own)
    say_farewell(farewell)
    machines.note_head_stays(home)


def say_farewell(farewell: Farewell) -> None:
    running = farewell.running
    note(f"The server has stopped. It leaves {counted(len(running), 'job') if running else 'no job'} running.")
    if running:
        rows = [
            (str(job.id), job.name, job.project, wording.styled_state(job.state), wording.size(job)) for job in running
        ]
        print_table([">ID", "NAME", "PROJECT", "STATE", "HOLDS"], rows)
    if running or farewell.waiting:
        waiting = f", and starts the {counted(farewell.waiting, 'waiting job')} in turn" * bool(farewell.waiting)
        note(f"`rota up --detach` brings it back. It then records what has ended{waiting}.")
