"""`rota size fabric`."""

from functools import partial
from typing import Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.size.flags import CataloguePaths
from rota._cli.terminal import print_json, print_line, print_paragraph, print_table
from rota._errors import InputError

_MOST_PORTS = 4096
_MOST_ADAPTERS = 64


def fabric(
    nodes: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="How many nodes it joins.")],
    adapters: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="Adapters in each node.")] = 8,
    switch: Annotated[
        str | None, typer.Option(metavar="NAME", help="A switch of the catalogue, such as QM9700.")
    ] = None,
    ports: Annotated[
        int | None, typer.Option(metavar="N", parser=whole_number, help="Ports of a switch, in place of --switch.")
    ] = None,
    oversubscription: Annotated[
        str, typer.Option(metavar="RATIO", help="A leaf's ports to nodes over its ports to spines, like 3:1.")
    ] = "1:1",
    growth: Annotated[
        str | None, typer.Option(metavar="50%|2x", help="Leave spare ports for this many more nodes.")
    ] = None,
    catalogue_paths: CataloguePaths = None,
    as_json: AsJson = False,
) -> None:
    """Count the switches and cables of a rail-optimised fabric."""
    from rota._files.values import parse_integer
    from rota._sizing.catalogue_file import load_catalogue
    from rota._sizing.design.fabric import plan_fabric
    from rota._sizing.design.growth import grown, parse_growth
    from rota._sizing.units import parse_oversubscription

    if (switch is None) == (ports is None):
        raise InputError("Give either --switch or --ports, such as --switch QM9700 or --ports 64.")
    parsed("--nodes", str(nodes), partial(parse_integer, least=1))
    parsed("--adapters", str(adapters), partial(parse_integer, least=1, most=_MOST_ADAPTERS))
    if switch is not None and (entry := parsed("--switch", switch, load_catalogue(catalogue_paths or ()).switch)):
        ports = entry.need("ports", entry.ports, "--ports")
    radix = parsed("--ports", str(ports), partial(parse_integer, least=4, most=_MOST_PORTS))
    assert radix is not None
    ratio = parsed("--oversubscription", oversubscription, parse_oversubscription) or 1.0
    planned = plan_fabric(nodes, adapters, radix, ratio, grown(nodes, parsed("--growth", growth, parse_growth) or 1.0))
    if as_json:
        print_json(planned)
        return
    tiers = (
        ("leaf", planned.leaves, planned.node_cables, "nodes"),
        ("spine", planned.spines, planned.leaf_spine_cables, "leaves"),
        ("core", planned.cores, planned.spine_core_cables, "spines"),
    )
    rows = [(tier, f"{count:,}", f"{cables:,}", below) for tier, count, cables, below in tiers if count]
    print_table(["TIER", ">SWITCHES", ">CABLES", "TO"], rows)
    print_line()
    print_paragraph("\n".join([*planned.working(), f"Spare ports for nodes: {planned.spare_ports:,}."]))
