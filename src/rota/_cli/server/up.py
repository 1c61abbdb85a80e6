"""`rota up`."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from rota._api.startup import LogFormat, Settings, StartRequest
from rota._cli import wording
from rota._cli.common import connect
from rota._cli.nodes import machines
from rota._cli.options import number
from rota._cli.server import listening
from rota._cli.server.background import describe, start_unless_running
from rota._cli.server.backup import DatabaseUrl, is_database_of
from rota._cli.server.config import note_if_replaced, served_settings
from rota._cli.server.down import say_farewell
from rota._cli.terminal import note
from rota._errors import InputError, RotaError
from rota._home import Address, Home, system_folder


def up(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A cluster file: nodes, budgets and policy.")
    ] = None,
    emulate: Annotated[
        bool, typer.Option("--emulate", help="Pretend the file's nodes and GPUs. The processes are real.")
    ] = False,
    this_machine: Annotated[
        bool, typer.Option("--this-machine", help="Forget the last cluster file, and serve this machine's GPUs.")
    ] = False,
    port: Annotated[int | None, number("Listen on this port; 0 for any free one.")] = None,
    listen: listening.Host = None,
    tls_cert: listening.Certificate = None,
    tls_key: listening.Key = None,
    insecure: listening.Insecure = False,
    allow_host: listening.Names = None,
    database: DatabaseUrl = None,
    ray: machines.UseRay = False,
    ray_host: machines.RayHost = None,
    ray_port: machines.RayPort = None,
    ray_address: machines.RayAddress = None,
    ray_token_file: machines.RayTokenFile = None,
    log_format: Annotated[
        LogFormat, typer.Option(envvar="ROTA_LOG_FORMAT", help="How the server writes its log.")
    ] = LogFormat.TEXT,
    detach: Annotated[
        bool, typer.Option("--detach", "-d", help="Run in the background, and return once ready.")
    ] = False,
) -> None:
    """Start a server.

    It keeps its state in ROTA_HOME (by default ~/.rota), and remembers its cluster and address for the next time.
    """
    home = Home.locate()
    if port is not None and not 0 <= port < 1 << 16:
        raise InputError(f"--port: {port} is not a port. Choose one up to 65535, or 0 for any free one.")
    engine = machines.engine_asked(ray, ray_host, ray_port, ray_address, ray_token_file)
    stays_on_ray = config is not None and not (emulate or this_machine) and machines.was_served(home)
    settings = _settings(config, emulate, this_machine, engine is not None or stays_on_ray)
    where = listening.asked(listen, tls_cert, tls_key, insecure, allow_host)
    request = StartRequest(settings, port, engine=engine, database=database, listening=where, log_format=log_format)
    is_new = not (engine or home.database.exists() or home.database_url_file.exists())
    if config is None and system_folder().exists() and (this_machine or is_new):
        raise InputError(
            f"This machine has system-wide settings in {system_folder()}, so no personal server is started. "
            "Its operator starts the shared one with --config."
        )
    if not detach:
        _serve_here(home, request)
        return
    address, started = start_unless_running(home, request)
    if not started:
        _check_serves_as_asked(home, address, request)
    note(f"{'The' if started else 'A'} server is {'up' if started else 'already up'} {_serving(home, address)}")
    if started and request.settings and request.settings.config:
        with connect(address.url, home.token()) as client:
            note_if_replaced(client, request.settings)
    listening.note_reach(home, address)
    machines.note_engine(home)


def _settings(config: Path | None, emulate: bool, this_machine: bool, many_machines: bool) -> Settings | None:
    if many_machines and (emulate or this_machine):
        raise InputError(
            "Over Ray the nodes are those that join, so leave out --emulate and --this-machine. "
            "For pretend GPUs, use `rota join --emulate-gpus N`."
        )
    if config is None:
        if emulate:
            raise InputError("--emulate needs a cluster to pretend: add --config FILE.")
        return Settings() if this_machine else None
    if this_machine:
        raise InputError("--this-machine serves the machine as it is found, so it cannot go with --config.")
    from rota._files.cluster_file import cluster_to_dict, read_cluster

    cluster = read_cluster(config, nodes_optional=not emulate)
    return Settings(cluster_to_dict(cluster), str(config.absolute()), emulate, many_machines)


def _serve_here(home: Home, request: StartRequest) -> None:
    from rota._server.process.loading import loading

    with loading():
        from rota._server.serve import serve

    def announce() -> None:
        if address := home.address():
            note(f"The server is up {_serving(home, address)} Ctrl-C stops it.")
            listening.note_reach(home, address)
            machines.note_engine(home)

    farewell = serve(home, request, announce)
    with suppress(OSError):  # a hang-up may be what stopped it
        if farewell:
            say_farewell(farewell)
        else:
            note("The standby has stopped.")


def _check_serves_as_asked(home: Home, address: Address, request: StartRequest) -> None:
    other_cluster = False
    if request.settings:
        with connect(address.url, home.token()) as client:  # `rota config apply` may have changed them since its start
            other_cluster = request.settings.fingerprint != served_settings(client).fingerprint
    other_port = request.port and not address.url.endswith(f":{request.port}")
    other_database = not is_database_of(home, request.database)
    other_address = other_port or not listening.is_served(home, request.listening)
    if other_cluster or other_address or other_database or not machines.is_served(home, request.engine):
        raise RotaError(
            f"A server is already up at {address.url}, with other settings. "
            "Change its cluster file with `rota config apply`, or stop it with `rota down`; its jobs keep running."
        )


def _serving(home: Home, address: Address) -> str:
    if address.standby:
        return f"at {address.url}, standing by: another server leads, and this one takes over if that one stops."
    return f"at {address.url}, for {wording.cluster(describe(home, address))}."
