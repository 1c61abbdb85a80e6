"""The personal server that `rota run` starts by itself."""

import os

from rota._api.startup import StartRequest
from rota._cli import wording
from rota._cli.server.background import describe, start_unless_running
from rota._cli.terminal import note
from rota._client.login import login_file
from rota._home import Home, system_folder


def would_start_personal_server(home: Home) -> bool:
    """Not if some other server is meant."""
    return not (os.environ.get("ROTA_URL") or login_file(home).exists() or home.address() or system_folder().exists())


def ensure_personal_server() -> None:
    home = Home.locate()
    if not would_start_personal_server(home):
        return
    address, started = start_unless_running(home, StartRequest())
    if started:
        serving = wording.cluster(describe(home, address))
        note(f"Started a personal server in the background for {serving}. `rota down` stops it.")
