"""Working a job's shape out against the cluster's nodes, once for each shape."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from rota._model.jobs import Role, Rules, Shape
from rota._model.slices import Sizes, Slicing
from rota._model.units import NEVER
from rota._scheduler.grids import Grid
from rota._scheduler.state import Cuts, Form, Job, Layout, Need, Node, Part
from rota._scheduler.tallies import NodeBits, NodeSet
from rota._scheduler.topology import Topology

_STEPS_IN_GPU = 1024  # parts of a GPU are rounded to these, so that sums of them are exact
_MOST_SPARE = 10_000  # forms that are kept though no job may have them


class Forms:
    def __init__(self, nodes: Sequence[Node], bits: NodeBits, topology: Topology) -> None:
        self._bits = bits
        self._topology = topology
        self._index_by_name = {node.spec.name: node.index for node in nodes}
        self._form_by_shape: dict[Shape, Form] = {}
        self._builds: dict[tuple[object, ...], tuple[Node, NodeSet]] = {}  # one node of each kind, and all such
        self._nodes = nodes
        self._nodes_by_grid: dict[Grid, NodeSet] = {}
        self._form_by_sizes: dict[tuple[object, ...], Form] = {}
        self.room = _MOST_SPARE  # for more, before `keep_only` is due
        for node in nodes:
            spec = node.spec
            if split := node.split:
                self._nodes_by_grid[split.grid] = self._nodes_by_grid.get(split.grid, 0) | bits.only(node.index)
            labelled = tuple([domain is not None for domain in node.domains])
            build = spec.gpu_type, spec.gpus, spec.cpus, spec.memory, spec.islands, labelled, bool(node.split)
            self._builds[build] = node, self._builds.get(build, (node, 0))[1] | bits.only(node.index)
        self.any_cuts = bool(self._nodes_by_grid)
        self.choosy = False  # some job has needed one island, where no tally shows which GPUs have come free
        self.least = bits.lift(1)  # for the smallest member that any job has had

    def of(self, shape: Shape) -> Form:
        if (form := self._form_by_shape.get(shape)) is None:
            if shape.slicing and shape.slicing.times:
                return self._of_timed(shape)
            form = self._form_by_shape[shape] = self.work_out(shape)
            self.room -= 1
            self.choosy |= any(part.need.in_islands for part in form.parts)
            if form.cuts or any(not part.need.gpus for part in form.parts):
                self.least = self._bits.lift(0)
        return form

    def keep_only(self, jobs: Collection[Job]) -> None:
        """Forms are compared by identity, so none may go that an unfinished job has, or would be given."""
        used = {*(job.form for job in jobs), *(self.of(job.shape) for job in jobs)}
        self._form_by_shape = {shape: form for shape, form in self._form_by_shape.items() if form in used}
        self._form_by_sizes = {key: form for key, form in self._form_by_sizes.items() if form in used}
        self.room = _MOST_SPARE + len(jobs)

    def _of_timed(self, shape: Shape) -> Form:
        """Few jobs give the very same times, but many lead to the same sizes, and those can queue together."""
        bare = replace(shape, roles=(replace(shape.roles[0], slicing=None),))
        key = bare, *self._sizes(shape.slicing).items()
        if (form := self._form_by_sizes.get(key)) is None:
            form = self._form_by_sizes[key] = self.work_out(shape)
            self.room -= 1
            self.least = self._bits.lift(0)
        return form

    def _sizes(self, slicing: Slicing | None) -> dict[Grid, Sizes]:
        """A job of one whole GPU can use the largest instance."""
        found = {
            grid: slicing.sizes_on(grid.geometry) if slicing else Sizes((grid.geometry.slices,))
            for grid in self._nodes_by_grid
        }
        return {grid: sizes for grid, sizes in found.items() if sizes}

    def work_out(self, shape: Shape) -> Form:
        form, role = self._on_whole_gpus(shape), shape.roles[0]
        is_one_gpu = len(shape.roles) == role.gpus == role.nodes == 1
        fits_an_instance = self.any_cuts and is_one_gpu and not (role.spares or role.no_mig)
        return self._with_cuts(form) if fits_an_instance or role.slicing else form

    def _with_cuts(self, whole: Form) -> Form:
        """No tally shows slices, so to the quick tests every MIG node has room, as it has for a job with no GPU."""
        shape, (part,), (role,) = whole.shape, whole.parts, whole.shape.roles
        (host,) = self._on_whole_gpus(replace(shape, roles=(replace(role, gpus=0),))).parts
        sizes = {
            grid: each for grid, each in self._sizes(role.slicing).items() if self._nodes_by_grid[grid] & host.eligible
        }
        nodes = sum([self._nodes_by_grid[grid] for grid in sizes]) & host.eligible
        if not (nodes or role.slicing):
            return whole
        ordinary = 0 if role.slicing else part.eligible
        pool = sum([len(grid.gpus) * (self._nodes_by_grid[grid] & nodes).bit_count() for grid in sizes])
        pool += sum([self._nodes[index].spec.gpus for index in self._bits.indexes(ordinary)])
        share = min([each.thrifty[0] / grid.geometry.slices for grid, each in sizes.items()], default=1.0)
        takes_any = not host.counts_host and all(grid.geometry.sizes[0] in each.thrifty for grid, each in sizes.items())
        lift = self._bits.lift(1) + nodes // self._bits.top
        return replace(
            whole,
            parts=(replace(part, lift=lift, eligible=nodes | ordinary, counts_host=True),),
            counts_host=True,
            plain=False,
            preferred=None,
            extent=round(share * _STEPS_IN_GPU) / _STEPS_IN_GPU,
            cuts=Cuts(nodes, sizes, host.need, share, pool, takes_any),
            whole=None if role.slicing else whole,
        )

    def _on_whole_gpus(self, shape: Shape, among: Sequence[NodeSet] = ()) -> Form:
        """`among` confines each role to some nodes."""
        barred = {self._index_by_name[name] for name in shape.exclude if name in self._index_by_name}
        allowed = self._bits.everyone & ~sum(map(self._bits.only, barred))
        within, among = self._topology.depth(shape.within), among or [allowed] * len(shape.roles)
        parts = tuple(self._part(role, within, nodes) for role, nodes in zip(shape.roles, among, strict=True))
        strict = _made_strict(shape)
        # A node may have the label that a preference names, and lack the one that a strict rule does.
        preferred = None if strict == shape else self._on_whole_gpus(strict, [part.eligible for part in parts])
        first, counts_host = parts[0], any(part.counts_host for part in parts)
        even = first.needs[0] == first.needs[-1]
        plain = len(parts) == len(first.pools) == 1 and even and not (first.layout or preferred or shape.within)
        return Form(shape, parts, shape.gpus, shape.nodes, counts_host, plain, within, preferred, shape.gpus)

    def _part(self, role: Role, within: int | None, among: NodeSet) -> Part:
        each, larger = divmod(role.gpus, role.nodes)
        one_island = role.rules.one_island and role.gpus > role.nodes
        sizes = each + bool(larger), each
        need, lesser = (Need(gpus, role.cpus, role.memory, (gpus,) * one_island) for gpus in sizes)
        layout = self._layout(role)
        depths = [within, *([layout.pack, layout.groups_apart, layout.nodes_apart] if layout else [])]
        nodes_by_type: dict[str, NodeSet] = {}
        counts_host = one_island
        for node, nodes in self._builds.values():
            spec = node.spec
            gpus = max(map(len, spec.islands), default=spec.gpus) if one_island else spec.gpus
            holds = gpus >= each and (spec.cpus or NEVER) >= need.cpus and (spec.memory or NEVER) >= need.memory
            holds &= not role.spares or (spec.gpus == need.gpus == each and not node.split)
            labelled = all(depth is None or node.domains[depth] for depth in depths)
            if holds and labelled and nodes & among and role.gpu_type in (None, spec.gpu_type):
                key = spec.gpu_type if role.gpus and (role.nodes > 1 or role.spares) else ""
                nodes_by_type[key] = nodes_by_type.get(key, 0) | nodes & among
                counts_host |= bool((spec.cpus and need.cpus) or (spec.memory and need.memory))
        pools = tuple(nodes_by_type.values())
        needs = (need,) * larger + (lesser,) * (role.nodes - larger)
        count = sum(layout.sizes) if layout else role.nodes
        return Part(role, need, needs, self._bits.lift(each), sum(pools), pools, counts_host, count, layout)

    def _layout(self, role: Role) -> Layout | None:
        rules, depth = role.rules, self._topology.depth
        if replace(rules, one_island=False) == Rules() and not role.spares:
            return None
        pack, spread, scatter = depth(rules.packed_in), depth(rules.spread), depth(rules.prefer_spread)
        gather = depth(rules.prefer_pack)

        def of_groups(level: int | None) -> bool:
            return bool(rules.group) and level is not None and (pack is None or level <= pack)

        return Layout(
            sizes=tuple(len(group) + role.spares for group in role.groups()),
            pack=pack,
            groups_apart=spread if of_groups(spread) else None,
            nodes_apart=None if of_groups(spread) else spread,
            gather=scatter if gather is None and pack is None and of_groups(scatter) else gather,
            scatter_groups=scatter if of_groups(scatter) else None,
            scatter_nodes=None if of_groups(scatter) else scatter,
        )


def _made_strict(shape: Shape) -> Shape:
    """Admission has seen to it that each preference, once met, also meets the strict rule it replaces."""

    def strict(rules: Rules) -> Rules:
        if not (rules.prefer_pack or rules.prefer_spread):
            return rules
        pack, spread = rules.prefer_pack or rules.packed_in, rules.prefer_spread or rules.spread
        return replace(rules, pack=pack, spread=spread, prefer_pack=None, prefer_spread=None)

    roles = tuple(replace(role, rules=strict(role.rules)) for role in shape.roles)
    return Shape(roles, shape.prefer_within or shape.within, exclude=shape.exclude)
