"""`rota import budgets`, `nodes`, `topology` and `faults`."""

from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.importing.common import DEFAULT_OUT, File, Force, Out, Timezone, print_findings
from rota._errors import InputError


def budgets(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="The file to read. It may be gzipped.")] = None,
    out: Out = DEFAULT_OUT,
    cluster: Annotated[str | None, typer.Option(metavar="NAME", help="The cluster, if the file has several.")] = None,
    by_use: Annotated[bool, typer.Option("--by-use", help="Read no file: share by the imported jobs' use.")] = False,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Budgets from sacctmgr dump, sacctmgr show assoc or sshare."""
    from rota._import.findings import Findings
    from rota._import.folder import JOBS, open_folder
    from rota._import.site import import_budgets, import_budgets_by_use

    if by_use == bool(file):
        raise InputError("Give either a file of accounts, or --by-use to share in proportion to past use.")
    findings = Findings("budgets", str(file or out / JOBS))
    with open_folder(out, findings, force) as folder:
        if file:
            import_budgets(folder, file, cluster)
        else:
            import_budgets_by_use(folder)
    print_findings(findings, as_json)


def nodes(
    file: File,
    out: Out = DEFAULT_OUT,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Nodes from slurm.conf and the files that it includes."""
    from rota._import.findings import Findings
    from rota._import.folder import open_folder
    from rota._import.site import import_nodes

    findings = Findings("nodes", str(file))
    with open_folder(out, findings, force) as folder:
        import_nodes(folder, file)
    print_findings(findings, as_json)


def topology(
    file: File,
    out: Out = DEFAULT_OUT,
    levels: Annotated[
        str, typer.Option(metavar="A,B", help="Widest first: a table's columns, or names for topology.conf's levels.")
    ] = "",
    gpus_per_node: Annotated[str | None, typer.Option(metavar="N", help="Until nodes are imported.")] = None,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Where nodes are, from topology.conf or a table."""
    from rota._files.sections.nodes import MOST_GPUS_IN_NODE
    from rota._files.values import parse_integer
    from rota._import.findings import Findings
    from rota._import.folder import open_folder
    from rota._import.site import import_topology

    gpus = parsed("--gpus-per-node", gpus_per_node, lambda text: parse_integer(text, least=1, most=MOST_GPUS_IN_NODE))
    findings = Findings("topology", str(file))
    with open_folder(out, findings, force) as folder:
        import_topology(folder, file, levels.split(",") if levels else (), gpus)
    print_findings(findings, as_json)


def faults(
    file: File,
    out: Out = DEFAULT_OUT,
    time_unit: Annotated[
        str | None, typer.Option(metavar="UNIT", help="Of times that are bare numbers: ms, s, m, h or d.")
    ] = None,
    timezone: Timezone = None,
    scatter: Annotated[
        bool, typer.Option("--scatter", help="The log is another cluster's: deal its nodes among these at random.")
    ] = False,
    seed: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="For dealing nodes.")] = 1,
    force: Force = False,
    as_json: AsJson = False,
) -> None:
    """Nodes' faults from sacctmgr show event, or a CSV or JSON log."""
    from rota._files.values import one_of
    from rota._import.clock import find_zone
    from rota._import.findings import Findings
    from rota._import.folder import open_folder
    from rota._import.site import import_faults
    from rota._import.site_readers.fault_log import SECONDS_IN_UNIT

    unit = parsed("--time-unit", time_unit, one_of(SECONDS_IN_UNIT, "unit of time"))
    parsed("--timezone", timezone, find_zone)
    findings = Findings("faults", str(file))
    with open_folder(out, findings, force) as folder:
        import_faults(folder, file, unit, timezone, scatter=scatter, seed=seed)
    print_findings(findings, as_json)
