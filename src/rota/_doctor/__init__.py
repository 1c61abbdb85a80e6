"""Checks a machine's set-up. It changes nothing, and contacts only the addresses that Rota has been given.

It must work where all else is broken, so each check is imported as it runs, and none can fail or stall the rest.
"""

import os
import re
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

from rota._doctor.findings import Finding, Said, Site, problem
from rota._home import Home
from rota._model.units import format_duration

_SECRETS = re.compile(r"(?<=://)[^/\s]*(?=@)|\brota_[\w-]{32,}")  # what stands before a URL's host; a token
_SECRET_VARIABLES = ("ROTA_TOKEN", "RAY_AUTH_TOKEN", "PGPASSWORD")
_SHORTEST_SECRET = 8  # a shorter value would be found in plain words
_REINSTALL = "Install Rota again, in a fresh virtual environment."


class _Check(NamedTuple):
    name: str
    function: str  # `module.function` in this package: it takes the Site, and yields what it finds
    if_stuck: str = "Look for a file system or a driver that hangs: `dmesg` may name it."
    patience: float = 20.0


CHECKS = (
    _Check("python", "installation.packages"),
    _Check("path", "installation.command"),
    _Check("completion", "installation.completion"),
    _Check("slurm", "installation.stand_ins"),
    _Check("home", "home.folder"),
    _Check("disk", "home.disk"),
    _Check("database", "serving.database", "Check its disk, or the way to PostgreSQL.", patience=900.0),
    _Check("listening", "serving.listening"),
    _Check("server", "client.server", "Check the network, and the server's log."),
    _Check("ray", "nodes.ray", "Check the network."),
    _Check("gpus", "machine.gpus", "See whether `nvidia-smi` hangs too. If so, reset the GPUs or reboot."),
    _Check("cluster", "cluster.cluster_file"),
    _Check("cgroups", "machine.control_groups"),
    _Check("accounts", "machine.accounts"),
    _Check("open-files", "machine.open_files"),
)


def examine(home: Home, config: Path | None = None) -> Iterator[Finding]:
    site = Site(home, config)
    for check in CHECKS:
        for status, message, fix in _run(check, site):
            yield Finding(check.name, status, _without_secrets(message), fix and _without_secrets(fix))


def _run(check: _Check, site: Site) -> list[Said]:
    said: list[Said] = []

    def collect() -> None:
        module, function = check.function.split(".")
        try:
            for each in getattr(import_module(f"{__name__}.{module}"), function)(site):
                said.append(each)  # one by one, so that none is lost to a later failure
        except ImportError as error:
            said.append(problem(f"This could not be checked: {error}.", _REINSTALL))
        except OSError as error:
            cause = f"{error.filename}: {error.strerror}" if error.filename else error.strerror or error
            said.append(problem(f"This could not be checked ({cause}).", "Mend that, and any problem above."))
        except Exception as error:  # its text may quote a damaged file of secrets
            said.append(problem(f"This could not be checked ({type(error).__name__}).", "Mend any problem above."))

    thread = threading.Thread(target=collect, daemon=True)
    thread.start()
    thread.join(check.patience)
    if thread.is_alive():
        return [*said, problem(f"The check did not end in {format_duration(check.patience)}.", check.if_stuck)]
    return said


def _without_secrets(text: str) -> str:
    for name in _SECRET_VARIABLES:
        if len(value := os.environ.get(name, "").strip()) >= _SHORTEST_SECRET:
            text = text.replace(value, "***")
    return _SECRETS.sub("***", text)
