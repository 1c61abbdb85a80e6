"""The Ray head that a server runs or attaches to, and that `rota head` runs."""

import json
from dataclasses import replace
from pathlib import Path

from rota._api.engine import Engine
from rota._disk import write_durably
from rota._errors import InputError
from rota._home import Home
from rota._plain import from_plain, to_plain
from rota._ray import addresses, keeper, plans
from rota._ray.plans import Plan, Role

_LOOPBACK = "127.0.0.1"


def remembered(home: Home) -> Engine | None:
    try:
        return from_plain(Engine, json.loads(_record(home).read_bytes()))
    except (FileNotFoundError, NotADirectoryError):
        return None


def forget(home: Home) -> None:
    _record(home).unlink(missing_ok=True)


def completed(home: Home, asked: Engine | None) -> Engine:
    earlier = remembered(home) or Engine()
    asked = asked or earlier
    if asked.attached != earlier.attached:
        earlier = Engine()
    return Engine(
        asked.host or earlier.host or _LOOPBACK,
        asked.port or earlier.port or plans.DEFAULT_PORT,
        asked.attached,
        asked.token_file or earlier.token_file,
    )


def prepare(home: Home, asked: Engine | None) -> Plan:
    """The plan for a server's driver. If the head is the server's own, it is running by then."""
    engine = completed(home, asked)
    assert engine.host and engine.port
    if engine.attached:
        version, token = plans.installed_ray(), Path(engine.token_file or plans.own_token_file(home))
        if not engine.token_file and not token.exists():
            raise InputError("Attaching to a Ray cluster takes its token: add --ray-token-file FILE.")
        token, folder = plans.checked_token_file(token), plans.private_folder(home, "ray", "server")
        plan = Plan(Role.SERVER, str(folder), engine.host, engine.port, str(token), ray_version=version)
    else:
        plan = head_plan(home, engine.host, engine.port, engine.token_file)
        _ensure_head(plan)
    write_durably(_record(home), json.dumps(to_plain(engine)) + "\n")
    return plan


def head_plan(home: Home, host: str, port: int, token_file: str | None = None) -> Plan:
    version, host = plans.installed_ray(), addresses.own_address(host)
    token = plans.checked_token_file(Path(token_file)) if token_file else plans.ensure_token(home)
    folder = plans.private_folder(home, "ray", "head")
    return Plan(Role.HEAD, str(folder), host, port, str(token), address=host, ray_version=version)


def running_head(home: Home) -> keeper.Running | None:
    return keeper.running(home.path / "ray" / "head")


def _ensure_head(plan: Plan) -> None:
    """One that runs with other settings, or from before an upgrade of Ray, is replaced. Jobs do not notice."""
    found = keeper.running(Path(plan.folder))
    if found and replace(found.plan, format=plan.format) == plan:
        return
    if not found or found.plan.port != plan.port:
        addresses.check_port_is_free(plan.host, plan.port)
    if found:
        keeper.stop(found)
    keeper.keep_in_background(plan)


def _record(home: Home) -> Path:
    return home.path / "ray" / "engine.json"
