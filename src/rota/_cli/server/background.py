"""Starts a server that outlives the command, and keeps nothing of its terminal or its folder."""

import json
import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

from rota._api.records import ServerInfo
from rota._api.startup import StartRequest, StartResult
from rota._cli.common import connect
from rota._disk import open_private
from rota._errors import InputError, RotaError
from rota._home import Address, Home
from rota._plain import from_plain, to_plain

_PATIENCE_SECONDS = 60.0
_EXIT_PATIENCE_SECONDS = 5.0


def start_unless_running(home: Home, request: StartRequest) -> tuple[Address, bool]:
    """The address of the home's server once it is ready, and whether this call started it."""
    with home.turn_to_start():
        if address := settled_address(home):
            return address, False
        _spawn(home, request)
        if address := home.address():
            return address, True
    raise RotaError(f"The server stopped as soon as it had started. See {home.server_log}.")


def settled_address(home: Home) -> Address | None:
    """Like `Home.address`, but waits out a server that is starting or stopping."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while (address := home.address()) is None and home.claimed():
        if time.monotonic() > deadline:
            raise RotaError(f"The server for {home.path} is stuck starting or stopping. See {home.server_log}.")
        time.sleep(0.02)
    return address


def describe(home: Home, address: Address) -> ServerInfo:
    with connect(address.url, home.token()) as client:
        return client.server()


def wait_until_gone(home: Home, address: Address) -> None:
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while settled_address(home) == address:
        if time.monotonic() > deadline:
            raise RotaError(f"The server (process {address.pid}) has not stopped. See {home.server_log}.")
        time.sleep(0.02)
    # The server lets go of its home a moment before its process ends.
    deadline = time.monotonic() + _EXIT_PATIENCE_SECONDS
    folder = Path(f"/proc/{address.pid}/cwd")  # a process that has ended has none, even before it is reaped
    with suppress(OSError):
        while folder.exists() and time.monotonic() < deadline:
            time.sleep(0.02)


def _spawn(home: Home, request: StartRequest) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "ROTA_TOKEN"}
    with open(home.server_log, "ab", opener=open_private) as log:
        answer = subprocess.run(
            [sys.executable, "-m", "rota._server"],
            input=json.dumps(to_plain(request)).encode(),
            stdout=subprocess.PIPE,
            stderr=log,
            cwd="/",
            env=environment | {"ROTA_HOME": str(home.path)},
            start_new_session=True,
        ).stdout
    if not answer:
        raise RotaError(f"The server failed to start. See {home.server_log}.")
    result = from_plain(StartResult, json.loads(answer))
    if result.error:
        raise (InputError if result.bad_input else RotaError)(result.error)
