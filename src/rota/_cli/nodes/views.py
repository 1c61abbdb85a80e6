"""Nodes, domains and maintenance laid out for people."""

import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence

from rota._api.nodes import Domain, LevelSummary, Maintenance, Overview
from rota._api.records import Node, ServerInfo
from rota._cli import wording
from rota._cli.nodes import slice_views
from rota._cli.terminal import Cell, Style, Styled, print_fields, print_line, print_paragraph, print_table, shortened
from rota._files.host_ranges import compress_hosts
from rota._model.cluster import NodeState
from rota._model.health import RepairCounts
from rota._model.units import counted, format_duration, listed, listed_jobs

_MOST_NODES_IN_TREE = 40
_MOST_DOMAINS_IN_TREE = 150
_MOST_TROUBLES = 20
_WIDEST_NAMES = 60
_HEADINGS = ("NAME", "STATE", "TYPE", ">GPUS", ">IDLE", ">WHOLE NODES", ">FRAGMENTED", "JOBS")
_NODE_COLUMNS = (0, 1, 2, 3, 4, 7)
_STYLE_BY_CONDITION = {"up": Style.GREEN, "down": Style.RED, "NEEDS A PERSON": Style.RED}


def print_tree(overview: Overview, nodes: Sequence[Node], server: ServerInfo) -> None:
    """A large cluster is shown down to its domains, and then only the nodes that something is wrong with."""
    if not server.nodes:
        print_paragraph(server.why_no_gpus or "")
        return
    levels = [summary.level for summary in overview.levels[:-1]]
    listed_nodes = nodes if len(nodes) <= _MOST_NODES_IN_TREE else ()
    by_path = _grouped(listed_nodes, lambda node: tuple(node.labels.get(level, "") for level in levels))
    rows = []
    for domain in _upper_levels(overview.domains):
        rows.append(_domain_row(domain, server.cluster))
        rows += [_node_row(node, len(levels) + 1) for node in by_path.get(domain.path, ())]
    print_table(_HEADINGS, rows, clip=True)
    slice_views.print_instances(nodes)
    print_line()
    print_table(["LEVEL", ">WHOLE", ">FRAGMENTED", ""], [_level_row(each, overview) for each in overview.levels])
    _print_troubles(nodes)
    _print_versions(nodes, server)
    if overview.windows:
        print_line()
        print_windows(overview.windows)
    print_line()
    if overview.in_repair or overview.repairs != RepairCounts():
        taken = f"In repair now: {overview.in_repair:,}, with a limit of {overview.repair_limit:,}."
        print_paragraph(f"Repairs: {overview.repairs.describe()}. {taken}")
    print_line("WHOLE is in service and all idle. FRAGMENTED is the part of the idle GPUs that is not.", Style.DIM)
    if len(listed_nodes) < len(nodes):
        print_line("`rota node NAME` shows a node or the nodes of a domain, and `rota node all` every one.", Style.DIM)
    _print_notices(server, nodes)


def print_named(nodes: Sequence[Node], windows: Sequence[Maintenance], server: ServerInfo) -> None:
    if len(nodes) == 1:
        _print_node(nodes[0], windows)
    else:
        rows = [[_node_row(node, 0)[column] for column in _NODE_COLUMNS] for node in nodes]
        print_table([_HEADINGS[column] for column in _NODE_COLUMNS], rows, clip=True)
        slice_views.print_instances(nodes)
        _print_troubles(nodes)
        _print_versions(nodes, server)
    _print_notices(server, nodes)


def print_windows(windows: Sequence[Maintenance]) -> None:
    rows = [
        (
            str(window.id),
            shortened(",".join(window.nodes), _WIDEST_NAMES),
            wording.moment(window.start),
            format_duration(window.until - window.start),
            window.by,
            " ".join(filter(None, [window.reason, _lateness(window)])) or "-",
        )
        for window in windows
    ]
    print_table([">WINDOW", "NODES", "OPENS", "LASTS", "BY", "REASON"], rows)


def planned(window: Maintenance) -> Iterator[str]:
    nodes, length = shortened(",".join(window.nodes), _WIDEST_NAMES), format_duration(window.until - window.start)
    yield f"Window {window.id} on {nodes} opens at {wording.moment(window.start)} and lasts {length}."
    yield _lateness(window) or f"The {'node' if window.node_count == 1 else 'nodes'} will be empty by then."


def outcomes(nodes: Sequence[Node]) -> Iterator[str]:
    """How nodes stand after an order, with like ones together."""
    for like in _alike(nodes):
        yield f"{_names(like)}: {_condition(like[0]).text}. {_story(like)}".rstrip()


def _print_node(node: Node, windows: Sequence[Maintenance]) -> None:
    print_line(f"Node {node.name}", Style.BOLD)
    gpus = f"{node.gpus} {node.gpu_type or ''}".rstrip()
    print_fields(
        [
            ("state", _condition(node)),
            *(("because", _dated(cause.text, cause.facts["since"])) for cause in node.causes),
            ("GPUs", f"{gpus}, {node.gpus - node.idle_gpus} in use" if node.gpus else "none"),
            ("MIG", slice_views.sizes(node)),
            ("host", " and ".join(wording.amounts(node.cpus, node.memory))),
            ("labels", " ".join(f"{name}={value}" for name, value in node.labels.items())),
            ("versions", _versions(node)),
            ("jobs", ", ".join(map(str, node.jobs)) or "none"),
            ("empty by", wording.moment(node.empty_by) if node.empty_by else None),
            ("promised to", listed_jobs(node.promised_to) if node.promised_to else None),
            *(("maintenance", _window_in_brief(window)) for window in windows if window.id in node.windows),
            ("ignoring", f"{listed(node.ignored_checks)}, until it passes" if node.ignored_checks else None),
            ("repairs", node.repairs.describe() if node.repairs != RepairCounts() else None),
        ]
    )
    slice_views.print_instances([node])
    if _needs_person(node):
        print_line(f"Once it is mended, run `rota node resume {node.name}`.")


def _print_troubles(nodes: Sequence[Node]) -> None:
    groups = sorted(_alike(node for node in nodes if node.causes), key=lambda like: not _needs_person(like[0]))
    if groups:
        print_line()
    for like in groups[:_MOST_TROUBLES]:
        style = Style.RED if _needs_person(like[0]) else Style.PLAIN
        print_paragraph(f"{_names(like)}: {_condition(like[0]).text}. {_story(like)}", style)
    for condition, rest in _grouped((node for like in groups[_MOST_TROUBLES:] for node in like), _condition).items():
        assert isinstance(condition, Styled)
        print_paragraph(f"{_names(rest)}: {condition.text}.")


def _print_versions(nodes: Sequence[Node], server: ServerInfo) -> None:
    joined = [node for node in nodes if node.versions]
    groups = _grouped(joined, _versions)
    if len(groups) > 1 or any(node.versions and node.versions.get("rota") != server.version for node in joined):
        print_line()
        print_line(f"Versions differ. The server has Rota {server.version}.")
        for versions, like in groups.items():
            print_paragraph(f"{_names(like)}: {versions}.")


def _versions(node: Node) -> str:
    return ", ".join(f"{name.capitalize()} {version}" for name, version in (node.versions or {}).items() if version)


def _print_notices(server: ServerInfo, nodes: Sequence[Node]) -> None:
    pretend = [node for node in nodes if node.emulated]
    if any(node.versions for node in nodes):  # they are real machines, whatever their GPUs
        emulated = f"Emulated: the GPUs of {_names(pretend)} are pretend ones." if pretend else None
    else:
        emulated = wording.EMULATED_NOTICE if server.emulated else None
    for notice in filter(None, [emulated, server.why_no_gpus]):
        print_line(notice, Style.DIM)


def _upper_levels(domains: Sequence[Domain]) -> Sequence[Domain]:
    """As many levels as can be read, but never fewer than one."""
    while len(domains) > _MOST_DOMAINS_IN_TREE and (depth := max(len(domain.path) for domain in domains)) > 1:
        domains = [domain for domain in domains if len(domain.path) < depth]
    return domains


def _domain_row(domain: Domain, cluster: str) -> Sequence[Cell]:
    label = domain.path[-1] if domain.path else ""
    name = f"{domain.level} {label}" if label else f"no {domain.level}" if domain.path else cluster
    return (
        Styled("  " * len(domain.path) + name, Style.BOLD),
        Styled(f"{domain.nodes_out:,} out", Style.YELLOW) if domain.nodes_out else "",
        "",
        f"{domain.gpus:,}",
        f"{domain.idle_gpus:,}",
        f"{domain.whole_nodes:,} of {domain.nodes:,}",
        _percent(domain.fragmentation),
        _promised(domain.promised_to),
    )


def _node_row(node: Node, depth: int) -> Sequence[Cell]:
    jobs = "; ".join(filter(None, [", ".join(map(str, node.jobs)), _promised(node.promised_to)]))
    idle = str(node.idle_gpus) if node.state is NodeState.UP else "-"
    return "  " * depth + node.name, _condition(node), node.gpu_type or "-", str(node.gpus), idle, "", "", jobs or "-"


def _level_row(summary: LevelSummary, overview: Overview) -> Sequence[Cell]:
    best = f"the best {summary.level} has {counted(summary.most_whole_nodes, 'whole node')}"
    whole = f"{summary.whole:,} of {summary.domains:,}"
    return summary.level, whole, _percent(summary.fragmentation), "" if summary is overview.levels[-1] else best


def _condition(node: Node) -> Styled:
    if _needs_person(node):
        word = "NEEDS A PERSON"
    elif not node.causes:
        word = str(node.state)
    elif node.state is NodeState.DRAIN and node.jobs:
        word = "draining"
    else:
        word = {"drain": "drained", "not_joined": "not joined"}.get(node.causes[0].kind, node.causes[0].kind)
    return Styled(word, _STYLE_BY_CONDITION.get(word, Style.YELLOW))


def _needs_person(node: Node) -> bool:
    return any(cause.kind == "needs_person" for cause in node.causes)


def _story(like: Sequence[Node]) -> str:
    sentences = [cause.text for cause in like[0].causes]
    silences = [cause.facts["since"] for node in like for cause in node.causes if cause.kind == "silent"]
    if silences:
        sentences.append(f"Silent since {wording.moment(min(silences))}{' or later' * (len(set(silences)) > 1)}.")
    jobs = sorted({job for node in like for job in node.jobs})
    if empty_by := max((node.empty_by or 0.0 for node in like), default=0.0):
        sentences.append(f"Empty by {wording.moment(empty_by)}, when {listed_jobs(jobs)} will have left.")
    elif jobs and silences:
        sentences.append(f"It holds {listed_jobs(jobs)}. If the machine is off, `rota node off` lets that move.")
    elif jobs and like[0].state is NodeState.DOWN:
        sentences.append(f"Ending what {listed_jobs(jobs)} had there.")
    elif like[0].state is NodeState.DRAIN and like[0].causes and like[0].causes[0].kind == "drain":
        sentences.append("Empty now.")
    if ignored := like[0].ignored_checks:
        sentences.append(f"Ignoring {listed(ignored)} until it passes.")
    return " ".join(sentences)


def _alike(nodes: Iterable[Node]) -> list[list[Node]]:
    def likeness(node: Node) -> Hashable:
        return _condition(node), node.ignored_checks, *(cause.text for cause in node.causes)

    return list(_grouped(nodes, likeness).values())


def _grouped(nodes: Iterable[Node], key: Callable[[Node], Hashable]) -> dict[Hashable, list[Node]]:
    groups: dict[Hashable, list[Node]] = {}
    for node in nodes:
        groups.setdefault(key(node), []).append(node)
    return groups


def _names(nodes: Sequence[Node]) -> str:
    names = ",".join(compress_hosts(node.name for node in nodes))
    too_long = len(nodes) > 1 and len(names) > _WIDEST_NAMES
    return f"{shortened(names, _WIDEST_NAMES)} ({len(nodes):,} nodes)" if too_long else names


def _lateness(window: Maintenance) -> str:
    if not window.late_jobs:
        return ""
    late = listed_jobs(window.late_jobs)
    return f"Not empty until {wording.moment(window.empty_by)}, for the protection or grace already given to {late}."


def _window_in_brief(window: Maintenance) -> str:
    if window.start <= time.time():
        return f"window {window.id}, until {wording.moment(window.until)}"
    return (
        f"window {window.id}, from {wording.moment(window.start)}, for {format_duration(window.until - window.start)}"
    )


def _dated(text: str, since: float | None) -> str:
    return f"{text} Since {wording.moment(since)}." if since and since <= time.time() else text


def _promised(jobs: Sequence[int]) -> str:
    return f"promised to {listed_jobs(jobs)}" if jobs else ""


def _percent(part: float | None) -> str:
    return "-" if part is None else f"{part:.0%}"
