"""`rota join`, `rota leave` and `rota head`, and the flags of `rota up` that concern Ray."""

import shlex
import socket
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.engine import Engine
from rota._cli.common import parsed, whole_number
from rota._cli.terminal import note
from rota._errors import InputError, RotaError, suggest
from rota._home import Home

if TYPE_CHECKING:
    from rota._ray.plans import Plan

UseRay = Annotated[bool, typer.Option("--ray", help="Serve the machines that `rota join`, and run Ray's head here.")]
RayHost = Annotated[
    str | None, typer.Option(metavar="ADDR", help="This machine's address, for the others. By default 127.0.0.1.")
]
RayPort = Annotated[
    int | None, typer.Option(metavar="N", parser=whole_number, help="The port of Ray's head. By default 6379.")
]
RayAddress = Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Attach to a Ray head that is running.")]
RayTokenFile = Annotated[Path | None, typer.Option(metavar="FILE", help="A private file with Ray's token.")]
_Detach = Annotated[bool, typer.Option("--detach", "-d", help="Run in the background, and return once ready.")]


def join(
    head: Annotated[str, typer.Argument(metavar="HEAD:PORT", help="As `rota up --ray` or `rota head` printed it.")],
    token_file: Annotated[Path, typer.Option(metavar="FILE", help="A private copy of the head's token.")],
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="The node's name. By default the host's.")] = None,
    address: Annotated[
        str | None, typer.Option(metavar="ADDR", help="At which others reach it. By default the one facing the head.")
    ] = None,
    label: Annotated[
        list[str] | None, typer.Option(metavar="LEVEL=VALUE", help="Its place, like rack=r1. May be repeated.")
    ] = None,
    emulate_gpus: Annotated[
        int | None, typer.Option(metavar="N", parser=whole_number, help="Pretend to have this many GPUs.")
    ] = None,
    gpu_type: Annotated[str | None, typer.Option(metavar="TYPE", help="The type of the emulated GPUs.")] = None,
    detach: _Detach = False,
) -> None:
    """Make this machine a node of a cluster.

    It stays joined through restarts of the head, until `rota leave`. Its state is in ROTA_HOME.
    """
    from rota._cluster.links import AgentSettings
    from rota._ray import addresses, keeper, plans
    from rota._ray.processes import endpoint, knock

    home, version = Home.locate(), plans.installed_ray()
    name, labels = _node_name(name), _labels(label or [])
    gpu_type = _emulated_type(emulate_gpus, gpu_type)
    host, port = addresses.parse_head(head)
    address = parsed("--address", address, addresses.own_address) or ""
    token = plans.checked_token_file(token_file)
    if found := keeper.running(home.path / "nodes" / name):
        raise InputError(
            f"{name} has already joined {found.plan.head}, from {found.machine}. `rota leave` undoes that."
        )
    if detach and (error := knock(host, port, timeout=10)):
        raise RotaError(f"No Ray head answers at {endpoint(host, port)}: {error.strerror or error}.")
    folder = plans.private_folder(home, "nodes", name)
    agent = AgentSettings(name, str(folder / "agent"), address, labels, emulate_gpus, gpu_type)
    plan = plans.Plan(plans.Role.NODE, str(folder), host, port, str(token), address, agent, version)
    _keep(plan, detach, lambda: note(f"{name} has joined the cluster at {plan.head}. `rota leave` takes it out."))


def leave(
    name: Annotated[str | None, typer.Option(metavar="TEXT", help="Which node, if several joined from here.")] = None,
) -> None:
    """Take this machine out of its cluster.

    Its jobs keep running until their lease ends, and are taken up again if it joins by then.
    """
    from rota._ray import keeper

    home = Home.locate()
    joined = {folder.name: found for folder in home.path.glob("nodes/*") if (found := keeper.running(folder))}
    here = {each: found for each, found in joined.items() if found.machine == socket.gethostname()}
    if name is None and not here:
        note(f"No node has joined from {home.path}.")
        return
    if name is None and len(here) > 1:
        raise InputError(f"Several nodes have joined from here, so name one with --name. {suggest('', here)}")
    name = name or next(iter(here))
    if name not in joined:
        raise InputError(f"No node named {name} has joined from {home.path}. {suggest(name, here)}")
    keeper.stop(joined[name])
    note(
        f"{name} has left. Any jobs on it keep running until their lease ends. "
        f"If it is not to come back, run `rota node remove {name}` once `rota node` shows it silent."
    )


def head(
    host: RayHost = None,
    port: RayPort = None,
    token_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Use this token, in place of one made in ROTA_HOME.")
    ] = None,
    detach: _Detach = False,
    stop: Annotated[bool, typer.Option("--stop", help="Stop the head, also one that `rota up` started.")] = False,
) -> None:
    """Run Ray's head apart from any server.

    Servers attach to it with `rota up --ray-address`. It is restarted if it dies, and jobs do not depend on it.
    """
    from rota._ray import addresses, engine, keeper

    home = Home.locate()
    found = engine.running_head(home)
    if stop:
        if found:
            keeper.stop(found)
        note("Ray's head has stopped. Jobs keep running." if found else f"No Ray head is running for {home.path}.")
        return
    asked = engine_asked(True, host, port, None, token_file, flag="--")
    if found:
        raise InputError(f"Ray's head is already running at {found.plan.head}. `rota head --stop` stops it.")
    chosen = engine.completed(home, asked)
    assert chosen.host and chosen.port
    plan = engine.head_plan(home, chosen.host, chosen.port, chosen.token_file)
    addresses.check_port_is_free(plan.host, plan.port)
    _keep(plan, detach, lambda: _say_how_to_join(plan.host, plan.port, plan.token_file))


def engine_asked(
    ray: bool, host: str | None, port: int | None, address: str | None, token_file: Path | None, flag: str = "--ray-"
) -> Engine | None:
    """What the flags of `rota up` say of Ray. None if they do not mention it."""
    if not ray and all(each is None for each in (host, port, address, token_file)):
        return None
    from rota._ray import addresses, plans

    plans.installed_ray()
    token = None if token_file is None else str(plans.checked_token_file(token_file))
    if address is not None:
        if host is not None or port is not None:
            raise InputError(
                "--ray-address names a head that is running, so it cannot go with --ray-host or --ray-port."
            )
        found = parsed("--ray-address", address, addresses.parse_head)
        assert found
        return Engine(*found, attached=True, token_file=token)
    if not ray:
        raise InputError("--ray-host, --ray-port and --ray-token-file describe a Ray head: add --ray.")
    port = None if port is None else addresses.checked_port(port)
    return Engine(parsed(f"{flag}host", host, addresses.own_address), port, token_file=token)


def was_served(home: Home) -> bool:
    """Whether the last server of this home was one of many machines."""
    if not (home.path / "ray").is_dir():
        return False
    from rota._ray import engine

    return engine.remembered(home) is not None


def is_served(home: Home, asked: Engine | None) -> bool:
    """Whether the running server uses the Ray that is asked for."""
    if asked is None:
        return True
    from rota._ray import engine

    return engine.completed(home, asked) == engine.remembered(home)


def note_engine(home: Home) -> None:
    """For the operator of a server of many machines that has just come up."""
    if not (home.path / "ray").is_dir():
        return
    from rota._ray import engine, plans
    from rota._ray.processes import endpoint, knock

    if not (used := engine.remembered(home)) or not used.host or not used.port:
        return
    if knock(used.host, used.port):
        note(f"No Ray head answers at {endpoint(used.host, used.port)} yet. The server keeps trying.")
    else:
        _say_how_to_join(used.host, used.port, used.token_file or str(plans.own_token_file(home)))


def note_head_stays(home: Home) -> None:
    if (home.path / "ray").is_dir():
        from rota._ray import engine

        if engine.running_head(home):
            note("Ray's head keeps running. `rota head --stop` stops it.")


def _say_how_to_join(host: str, port: int, token_file: str) -> None:
    from rota._ray.addresses import is_loopback
    from rota._ray.processes import endpoint

    line = shlex.join(["rota", "join", endpoint(host, port), "--token-file", token_file, "--detach"])
    if is_loopback(host):
        note("Ray's head is on loopback, so only this machine can join. For others, give it this machine's address.")
    else:
        note(f"Ray's token is in {token_file}. Copy it to each worker, and keep it private (mode 600).")
    note(f"To add a node, run there: {line}")


def _keep(plan: "Plan", detach: bool, on_ready: Callable[[], None]) -> None:
    from rota._ray import keeper

    if detach:
        keeper.keep_in_background(plan)
        on_ready()
    else:
        keeper.keep(plan, on_ready)


def _node_name(given: str | None) -> str:
    from rota._ray.labels import WORD

    name = socket.gethostname().partition(".")[0] if given is None else given
    if not WORD.fullmatch(name):
        raise InputError(
            f"--name: '{name[:70]}' cannot name a node. Use up to 63 letters and digits, with - _ or . between them."
        )
    return name


def _labels(pairs: list[str]) -> dict[str, str]:
    from rota._files.values import parse_name

    labels = {}
    for pair in pairs:
        level, has_value, value = pair.partition("=")
        if not has_value:
            raise InputError(f"--label: '{pair[:70]}' is not LEVEL=VALUE, like rack=r1.")
        if (level := parsed("--label", level, parse_name) or "") in labels:
            raise InputError(f"--label: {level} is given twice.")
        labels[level] = parsed("--label", value, parse_name) or ""
    return labels


def _emulated_type(gpus: int | None, gpu_type: str | None) -> str:
    from rota._files.sections.nodes import MOST_GPUS_IN_NODE
    from rota._files.values import parse_name

    if gpus is None and gpu_type is not None:
        raise InputError("--gpu-type describes emulated GPUs: add --emulate-gpus N. Real ones report their own type.")
    if gpus is not None and not 0 <= gpus <= MOST_GPUS_IN_NODE:
        raise InputError(f"--emulate-gpus: choose from 0 to {MOST_GPUS_IN_NODE}.")
    return parsed("--gpu-type", gpu_type, parse_name) or ""
