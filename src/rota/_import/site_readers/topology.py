"""Where each node is: from topology.conf, as a tree or as blocks, or from a table with a column for each level."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from itertools import chain, pairwise
from pathlib import Path

from rota._errors import InputError, quote, suggest
from rota._files.host_ranges import MOST_NODES, expand_hosts
from rota._files.values import parse_integer, parse_name
from rota._import.findings import Findings
from rota._import.listing import Listing, heading_key, read_listing
from rota._import.site_readers.conf_lines import ConfLine, conf_lines, text_lines
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL

MOST_LEVELS = 16
MOST_LINKS = 2_000_000
NODE_HEADINGS = ("node", "node_name", "nodes", "hostname", "host", "node_id", "machine", "server", "ip", "name")

_ADVICE = "Give topology.conf, or a table with the column node and one for each level, such as pod and rack."
_TIERS = ("leaf", "spine", "core")
_CONF_LINE = re.compile(r"\s*(?:(?:switchname|blockname|blocksizes)\s*=|include\s)", re.IGNORECASE)
_NO_LEVEL = re.compile(r"(?:note|remark|comment|description|gpu|gputype|cpu|memory|state|serial|ip|id|unnamed0)s?")
_YAML_LINE = re.compile(r"\s*-\s+topology\s*:")


@dataclass(frozen=True, slots=True)
class Topology:
    levels: tuple[str, ...]  # widest first
    labels_by_node: dict[str, dict[str, str]]


def read_topology(path: Path, findings: Findings, levels: Sequence[str] = ()) -> Topology:
    """`levels` picks a table's columns, or names the levels of topology.conf."""
    text = text_lines(path)
    if any(map(_YAML_LINE.match, text)):
        raise InputError(f"{path} is a topology.yaml, which Rota does not read. Save `scontrol show topology`.")
    if any(map(_CONF_LINE.match, text)):
        topology = _from_conf(path, list(conf_lines(path, text)), findings)
        topology = _renamed(topology, levels) if levels else topology
    elif any(line.lower().startswith("nodename=") for line in text):
        raise InputError(f"{path} has no SwitchName or BlockName line. For slurm.conf, use `rota import nodes`.")
    else:
        topology = _from_table(read_listing(path, text, {"node": NODE_HEADINGS}, _ADVICE), levels, findings)
    if not topology.labels_by_node:
        raise InputError(f"{path} names no node.")
    if len(topology.labels_by_node) > MOST_NODES or len(topology.levels) > MOST_LEVELS:
        raise InputError(f"{path} is past the limit of {MOST_NODES:,} nodes in {MOST_LEVELS} levels.")
    return topology


def _from_conf(path: Path, lines: list[ConfLine], findings: Findings) -> Topology:
    switches, blocks = ([line for line in lines if line.key == key] for key in ("switchname", "blockname"))
    if switches and blocks:
        raise InputError(f"{path} has both switches and blocks. Keep those that TopologyPlugin in slurm.conf uses.")
    for line in lines:
        if line.key not in ("switchname", "blockname", "blocksizes"):
            raise line.error(f"{quote(line.text)} begins with none of SwitchName, BlockName and BlockSizes.")
    if blocks:
        return _from_blocks(blocks, next((line for line in lines if line.key == "blocksizes"), None), findings)
    return _from_switches(switches, findings)


def _members(lines: list[ConfLine], kind: str, key: str) -> dict[str, list[str]]:
    """The names under `key`, for each switch or block."""
    members: dict[str, list[str]] = {}
    links = 0
    for line in lines:
        pairs = line.pairs()
        name = line.parse(kind, pairs.get(kind.lower(), ""), parse_name)
        if name in members:
            raise line.error(f"{quote(name)} is defined twice.")
        hosts = pairs.get(key.lower(), "")
        members[name] = line.parse(key, hosts, expand_hosts) if hosts not in ("", "(null)") else []
        if (links := links + len(members[name])) > MOST_LINKS:
            raise line.error(f"there are more links than the limit of {MOST_LINKS:,}.")
    return members


def _from_switches(lines: list[ConfLine], findings: Findings) -> Topology:
    nodes, below = _members(lines, "SwitchName", "Nodes"), _members(lines, "SwitchName", "Switches")
    tiers = _tiers(below, dict(zip(below, lines, strict=True)))
    labels: dict[str, dict[str, str]] = {}
    for line, (switch, names) in zip(lines, nodes.items(), strict=True):
        for name in filter(labels.__contains__, names):
            findings.skip("places of nodes that are already under an earlier switch", line.number, name)
        nodes[switch] = [name for name in names if name not in labels]
        labels |= {name: {} for name in nodes[switch]}
    # A fat tree gives a switch several parents, but Rota's levels nest. So switches that share a child become
    # one domain, under the name of the first.
    groups = _Groups()
    levels: list[str] = []
    for height, tier in enumerate(tiers):
        for switch in tier:
            groups.join(("switch", switch), [("node", name) for name in nodes[switch]])
            groups.join(("switch", switch), [("switch", name) for name in below[switch]])
        domains = {groups.find(("switch", name)): name for lower in tiers[: height + 1] for name in reversed(lower)}
        label_by_node = {node: domains.get(groups.find(("node", node))) for node in labels}
        if height and len(set(label_by_node.values())) == 1:
            for switch in chain(*tiers[height:]):
                findings.skip("switches above every node, which tell none apart", name=switch)
            break
        if len({groups.find(("switch", switch)) for switch in tier}) < len(tier):
            findings.assume("Switches that share a switch below them are one domain.")
        levels.insert(0, _TIERS[height] if height < len(_TIERS) else f"tier{height + 1}")
        for node, label in label_by_node.items():
            labels[node] = ({levels[0]: label} if label else {}) | labels[node]
    else:
        if levels and len({place.get(levels[0]) for place in labels.values()}) > 1:
            findings.assume("No switch is above all the others, but a job may span them unless it has --pack.")
    return Topology(tuple(levels), labels)


def _tiers(below: dict[str, list[str]], line_by_switch: dict[str, ConfLine]) -> list[list[str]]:
    """The switches by their height above the nodes."""
    for switch, children in below.items():
        if unknown := [child for child in children if child not in below]:
            raise line_by_switch[switch].error(f"no line defines the switch {quote(unknown[0])}.")
    height: dict[str, int] = {}
    try:
        for switch in TopologicalSorter(below).static_order():
            height[switch] = 1 + max((height[child] for child in below[switch]), default=-1)
            if height[switch] == MOST_LEVELS:
                raise line_by_switch[switch].error(f"there are more levels than the limit of {MOST_LEVELS}.")
    except CycleError as error:
        switch = error.args[1][0]
        raise line_by_switch[switch].error(f"the switch {quote(switch)} is below itself.") from None
    return [[switch for switch in below if height[switch] == each] for each in sorted(set(height.values()))]


class _Groups:
    """Disjoint sets of switches and nodes, which may share a name."""

    def __init__(self) -> None:
        self._leader: dict[tuple[str, str], tuple[str, str]] = {}

    def find(self, member: tuple[str, str]) -> tuple[str, str]:
        while (leader := self._leader.get(member, member)) != member:
            self._leader[member] = self._leader.get(leader, leader)
            member = leader
        return member

    def join(self, member: tuple[str, str], others: list[tuple[str, str]]) -> None:
        for other in others:
            self._leader[self.find(other)] = self.find(member)


def _from_blocks(lines: list[ConfLine], sizes_line: ConfLine | None, findings: Findings) -> Topology:
    """Each size after the first makes a level, of runs of blocks in the file's order."""
    blocks = _members(lines, "BlockName", "Nodes")
    sizes = sizes_line.parse("BlockSizes", sizes_line.pairs().get("blocksizes", ""), _parse_sizes) if sizes_line else []
    span_by_level = {f"block{size}": size // sizes[0] for size in sizes[:0:-1] if size // sizes[0] < len(blocks)}
    span_by_level["block"] = 1
    if not sizes:
        findings.assume("With no BlockSizes, blocks are not grouped into larger ones.")
    names = list(blocks)
    labels: dict[str, dict[str, str]] = {}
    for index, (line, nodes) in enumerate(zip(lines, blocks.values(), strict=True)):
        for node in dict.fromkeys(nodes):
            if node in labels:
                raise line.error(f"the node {quote(node)} is already in the block {quote(labels[node]['block'])}.")
            labels[node] = {level: names[index - index % span] for level, span in span_by_level.items()}
    return Topology(tuple(span_by_level), labels)


def _parse_sizes(text: str) -> list[int]:
    sizes = [parse_integer(size, least=1) for size in text.split(",")]
    if any(larger <= smaller or larger % smaller for smaller, larger in pairwise(sizes)):
        raise InputError(f"in {quote(text)}, each size must be a larger multiple of the one before.")
    return sizes


def _renamed(topology: Topology, levels: Sequence[str]) -> Topology:
    if len(levels) != len(topology.levels):
        raise InputError(f"--levels: give a name for each of {', '.join(topology.levels)}.")
    new = dict(zip(topology.levels, _level_names(levels), strict=True))
    labels = topology.labels_by_node.items()
    return Topology(tuple(new.values()), {node: {new[old]: at[old] for old in at} for node, at in labels})


def _level_names(headings: Sequence[str]) -> list[str]:
    names = [re.sub(r"[\s,+]+", "_", parse_name(heading).lower()) for heading in headings]
    for name in names:
        if name in (NODE_LEVEL, ISLAND_LEVEL) or names.count(name) > 1:
            raise InputError(f"A level cannot be named {quote(name)}, as there is one of that name already.")
    return names


def _from_table(listing: Listing, chosen: Sequence[str], findings: Findings) -> Topology:
    others = [at for at, heading in enumerate(listing.headings) if heading and at != listing.position.get("node")]
    position_by_key = {heading_key(listing.headings[at]): at for at in others}
    if "node" not in listing or not others:
        raise InputError(f"{listing.path} lacks a column. {_ADVICE}")
    listing.drop_total("node", findings)
    for name in chosen:
        if heading_key(name) not in position_by_key:
            advice = suggest(name, (listing.headings[at] for at in others))
            raise InputError(f"--levels: {listing.path} has no column {quote(name)}. {advice}")
    positions = [position_by_key[heading_key(name)] for name in chosen]
    positions = positions or _widest_first(listing, _level_columns(listing, others, findings))
    levels = _level_names([listing.headings[at] for at in positions])
    if not chosen and len(levels) > 1:
        findings.assume(f"The levels, widest first, are {', '.join(levels)}.", "--levels")
    listing.position |= dict(zip(levels, positions, strict=True))
    labels: dict[str, dict[str, str]] = {}
    for row in listing.rows:
        place = {level: label for level in levels if (label := listing.value(row, level, parse_name))}
        if not listing.text(row, "node"):
            listing.refuse(row, "node", "a value is needed.")
        for node in listing.value(row, "node", expand_hosts) or ():
            if labels.setdefault(node, place) != place:
                listing.refuse(row, "node", f"{quote(node)} is already in another place.")
        if len(labels) > MOST_NODES:
            break
    listing.problems.raise_any()
    return Topology(tuple(levels), labels)


def _level_columns(listing: Listing, positions: list[int], findings: Findings) -> list[int]:
    kept = []
    for at in positions:
        if _NO_LEVEL.fullmatch(heading_key(listing.headings[at])) or not any(r.cells[at].strip() for r in listing.rows):
            findings.skip("columns that are empty, or not of places", name=listing.headings[at], flag="--levels")
        else:
            kept.append(at)
    if listing.rows and not kept:
        raise InputError(f"{listing.path} has no column of places. {_ADVICE}")
    return kept


def _widest_first(listing: Listing, positions: list[int]) -> list[int]:
    """By their number of names. That says little if each pod has its own racks r1 to r3, so then as in the file."""
    values: dict[int, list[str]] = defaultdict(list)
    for row in listing.rows:
        for at in positions:
            values[at].append(row.cells[at].strip())
    ranked = sorted(positions, key=lambda at: len(set(values[at])))
    pairs = ((values[wide], values[narrow]) for wide, narrow in pairwise(ranked))
    nests = all(len(set(narrow)) == len(set(zip(wide, narrow, strict=True))) for wide, narrow in pairs)
    return ranked if nests else positions
