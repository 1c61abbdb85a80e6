"""This machine's part in a cluster of many: Ray's head, its token, and the nodes that have joined from here."""

from collections.abc import Iterator
from pathlib import Path

from rota._doctor.findings import Said, Site, note, ok, problem
from rota._errors import InputError


def ray(site: Site) -> Iterator[Said]:
    if not (site.node_folders or (site.home.path / "ray").is_dir()):
        return
    from rota._ray import engine, keeper, plans
    from rota._ray.processes import endpoint, knock

    try:
        installed = plans.installed_ray()
    except InputError as error:
        yield problem(error, "pip install 'rota[ray]'")
        return
    heads, tokens = set(), set()
    for folder in (*site.node_folders, site.home.path / "ray" / "head"):
        what = f"The node {folder.name}" if folder.parent.name == "nodes" else "Ray's head"
        if found := keeper.running(folder):
            heads.add((found.plan.host, found.plan.port))
            tokens.add(Path(found.plan.token_file))
            site.emulated |= bool(found.plan.agent and found.plan.agent.emulated_gpus is not None)
            yield ok(f"{what} is running.")
            if (started := found.plan.ray_version) != installed:
                fix = "Every machine needs the same version. Install it everywhere, and restart the head and the nodes."
                yield problem(f"{what} was started with Ray {started}, and {installed} is installed now.", fix)
        elif folder.parent.name == "nodes":
            yield note(f"{what} is not running.", f"Join again with `rota join`. {folder}/keeper.log may say why.")
    if (used := engine.remembered(site.home)) and used.host and used.port:
        tokens.add(Path(used.token_file or plans.own_token_file(site.home)))
        if used.attached or site.home.claimed() or engine.running_head(site.home):
            heads.add((used.host, used.port))
        else:
            yield from _room_for_head(used.host, used.port)
    for host, port in sorted(heads):
        if failure := knock(host, port, timeout=5):
            message = f"No Ray head answers at {endpoint(host, port)}: {failure.strerror or failure}."
            yield problem(message, "Start it with `rota up` or `rota head`, and open its ports in any firewall.")
        else:
            yield ok(f"Ray's head answers at {endpoint(host, port)}.")
    for token in sorted(tokens):
        try:
            plans.checked_token_file(token)
        except InputError as error:
            yield problem(error, "Every machine needs a copy of the head's token, with mode 600.")


def _room_for_head(host: str, port: int) -> Iterator[Said]:
    from rota._ray import addresses

    try:
        addresses.check_port_is_free(addresses.own_address(host), port)
    except InputError as error:
        yield problem(error, "rota up --ray --ray-host ADDR --ray-port N")
