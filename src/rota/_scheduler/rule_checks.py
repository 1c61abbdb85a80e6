"""Refusing placement rules that make no sense on this cluster, whatever their size."""

from dataclasses import replace

from rota._errors import InputError, suggest
from rota._model.cluster import ClusterSpec
from rota._model.jobs import NODE_LEVEL, Role, Rules, Shape


def check_rules(shape: Shape, cluster: ClusterSpec) -> None:
    levels = (*cluster.topology, NODE_LEVEL)

    def depth(level: str | None) -> int | None:
        if level is None:
            return None
        if level not in levels:
            raise InputError(f"The cluster's topology has no level '{level}'. {suggest(level, levels)}")
        if level != NODE_LEVEL and not any(level in node.labels for node in cluster.nodes):
            raise InputError(f"No node has a '{level}' label, so there is no {level} to place a job in.")
        return levels.index(level)

    def check_preference(strict: str | None, preferred: str | None, kind: str) -> None:
        hard, soft = depth(strict), depth(preferred)
        if hard is not None and soft is not None and (soft >= hard if kind == "spread" else soft <= hard):
            raise InputError(f"A strict {kind} by {strict} already gives the preferred {kind} by {preferred}.")

    def spreads_groups(pack: str | None, spread: str | None) -> bool:
        return (depth(spread) or 0) <= (depth(pack) or 0)

    def check_spreads_agree(rules: Rules) -> None:
        """Below the level that groups are packed in, a spread parts nodes. A preference must not change which."""
        pack, spread = rules.prefer_pack or rules.packed_in, rules.prefer_spread or rules.spread
        if (
            rules.group
            and rules.spread
            and spreads_groups(pack, spread) != spreads_groups(rules.packed_in, rules.spread)
        ):
            if rules.prefer_spread:
                raise InputError(
                    f"A spread by {rules.spread} and a preferred spread by {spread} cannot be combined here: "
                    "one would keep groups apart, and the other nodes."
                )
            raise InputError(f"Nodes that must each be in a different {spread} can never be packed in one {pack}.")

    check_preference(shape.within, shape.prefer_within, "pack")
    for role in shape.roles:
        rules = role.rules
        check_preference(rules.packed_in, rules.prefer_pack, "pack")
        check_spreads_agree(rules)
        check_preference(rules.spread, rules.prefer_spread, "spread")
        if rules.group and replace(rules, group=0, one_island=False) == Rules():
            raise InputError(f"A group of {rules.group} needs a level to be packed in or spread over.")


def describe_rules(role: Role, within: str | None = None) -> str:
    """The strict rules, to follow a size: ', each 16 in one rack'."""
    rules, clauses = role.rules, []
    if within:
        clauses.append(f"all in one {within}")
    if rules.pack:
        clauses.append(f"each {rules.group} nodes in one {rules.pack}" if rules.group else f"in one {rules.pack}")
    if rules.spread:
        unit = "group" if rules.pack else f"group of {rules.group}"
        clauses.append(f"each {unit if rules.group else 'node'} in a different {rules.spread}")
    if rules.one_island:
        clauses.append("each node's GPUs in one island")
    if role.spares:
        clauses.append(f"with {role.spares} spare{'s' * (role.spares > 1)}{' for each group' * bool(rules.group)}")
    return "".join(f", {clause}" for clause in clauses)
