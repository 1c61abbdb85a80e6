"""Refusing what can never run, with the nearest request that could."""

from bisect import bisect_left
from collections.abc import Callable
from dataclasses import replace

from rota._errors import InputError, suggest
from rota._model.cluster import ClusterSpec, NodeSpec
from rota._model.jobs import JobSpec, Role, Shape
from rota._model.units import NEVER, counted, format_duration, format_memory, listed
from rota._scheduler.fleet import Fleet
from rota._scheduler.rule_checks import check_rules, describe_rules
from rota._scheduler.search import open_seats
from rota._scheduler.slice_checks import check_sizes, note_on_mig, sliced_role

_MOST_SETTLED = 10_000  # shapes remembered


class Admission:
    def __init__(self, cluster: ClusterSpec) -> None:
        self._cluster = cluster
        self._shares = cluster.project_shares()
        self._empty = Fleet(cluster)
        self._settled: dict[Shape, Shape] = {}

    def reshare(self, cluster: ClusterSpec) -> None:
        self._cluster, self._shares = cluster, cluster.project_shares()

    def admit(self, job: JobSpec) -> JobSpec:
        if job.time_limit is not None and job.time_limit < job.min_runtime:
            job = replace(job, min_runtime=job.time_limit)
        self.check_terms(job.project, job.min_runtime, job.grace)
        shape = self.settle(job.shape)
        if (slicing := shape.slicing) and slicing.times:
            role = replace(shape.roles[0], slicing=replace(slicing, time_limit=job.time_limit))
            shape = replace(shape, roles=(role,))
        if not job.min_runtime and any(role.spares for role in shape.roles):
            raise InputError("A free job cannot keep spares, as they are charged. Give it a minimum runtime.")
        preferred = self._empty.forms.work_out(shape).preferred if job.prefer_wait else None
        worth_waiting = preferred and open_seats(self._empty, preferred, self._empty.up)
        return replace(job, shape=shape, prefer_wait=job.prefer_wait if worth_waiting else 0.0)

    def check_terms(self, project: str, min_runtime: float, grace: float) -> None:
        policy = self._cluster.policy
        if project not in self._shares:
            if below := [path for path in self._shares if path.startswith(f"{project}/")]:
                raise InputError(f"'{project}' is a budget, not a project. {suggest('', below)}")
            raise InputError(f"There is no project '{project}'. {suggest(project, self._shares)}")
        if min_runtime and not self._shares[project]:
            raise InputError(f"Project {project} has no share, so it can run only free jobs (a minimum runtime of 0).")
        if min_runtime > policy.max_min_runtime:
            raise InputError(
                f"A minimum runtime of {format_duration(min_runtime)} is too long: the most allowed is "
                f"{format_duration(policy.max_min_runtime)}. A job runs on past it for as long as its budget allows."
            )
        if grace > policy.max_grace:
            raise InputError(
                f"A grace period of {format_duration(grace)} is too long: "
                f"the most allowed is {format_duration(policy.max_grace)}."
            )

    def settle(self, shape: Shape) -> Shape:
        """The shape with its node counts filled in, if the empty cluster can hold it."""
        if shape.exclude:
            return self._settle_without_excluded(shape)
        if (settled := self._settled.get(shape)) is None:
            check_rules(shape, self._cluster)
            if any(role.slicing for role in shape.roles):
                return self._settle_slices(shape)
            settled = replace(shape, roles=tuple(self._settle_role(role, shape.within) for role in shape.roles))
            if len(shape.roles) > 1 and not self.fits(settled):
                raise InputError(self._too_many_roles(settled) + note_on_mig(self._cluster))
            if len(self._settled) >= _MOST_SETTLED:
                self._settled.clear()
            self._settled[shape] = settled
        return settled

    def _settle_slices(self, shape: Shape) -> Shape:
        role = sliced_role(shape)
        check_sizes(role, self._nodes_for(role), self._cluster)
        if not self.fits(settled := replace(shape, roles=(role,))):
            raise InputError(
                f"No node with a suitable MIG GPU fits the job's rules{describe_rules(role, shape.within)}."
            )
        return settled

    def _settle_without_excluded(self, shape: Shape) -> Shape:
        anywhere, barred = replace(shape, exclude=()), set(shape.exclude)
        if self.fits(settled := replace(self.settle(anywhere), exclude=shape.exclude)):
            return settled
        if not (others := tuple(node for node in self._cluster.nodes if node.name not in barred)):
            raise InputError("The job excludes every node, so it could never run.")
        try:  # it may yet fit on more, smaller nodes
            return replace(Admission(replace(self._cluster, nodes=others)).settle(anywhere), exclude=shape.exclude)
        except InputError as error:
            raise InputError(f"The job cannot do without {listed(shape.exclude)}. {error}") from None

    def fits(self, shape: Shape) -> bool:
        fleet = self._empty
        if shape.gpus > fleet.gpus or any(role.nodes + role.spares > len(fleet.nodes) for role in shape.roles):
            return False
        return open_seats(fleet, fleet.forms.work_out(shape), fleet.up) is not None

    def _settle_role(self, role: Role, within: str | None) -> Role:
        try:
            nodes = self._nodes_for(role)
            if 0 < role.gpus < role.nodes:
                raise InputError(
                    f"{counted(role.gpus, 'GPU')} cannot be spread over {role.nodes} nodes. The number of GPUs is "
                    f"the total: for {role.gpus} on each node, ask for {role.gpus * role.nodes}."
                )
            sizes = sorted({_most_gpus(node.without_mig(), role) or 1 for node in nodes if node.gpus}, reverse=True)
            if settled := self._fewest_nodes(role, within, sizes):
                return settled
            raise InputError(self._too_large(role, within, len(nodes), sizes) + note_on_mig(self._cluster))
        except InputError as error:
            raise InputError(f"Role {role.name}: {error}" if role.name else str(error)) from None

    def _fewest_nodes(self, role: Role, within: str | None, sizes: list[int]) -> Role | None:
        counts = [role.nodes or 1] if role.nodes or not role.gpus else [-(-role.gpus // size) for size in sizes]
        sized = (replace(role, nodes=count) for count in counts)
        return next((option for option in sized if self.fits(Shape((option,), within))), None)

    def _nodes_for(self, role: Role) -> list[NodeSpec]:
        """The nodes that could hold a member of the role, but for its GPU count."""
        nodes = list(self._cluster.nodes)
        if role.gpus and not self._empty.gpus:
            raise InputError(f"The job asks for {counted(role.gpus, 'GPU')}, but the cluster has none.")
        if role.gpu_type is not None:
            types = {node.gpu_type for node in nodes if node.gpu_type}
            if role.gpu_type not in types:
                raise InputError(f"No node has GPUs of type '{role.gpu_type}'. {suggest(role.gpu_type, types)}")
            nodes = [node for node in nodes if node.gpu_type == role.gpu_type]
        nodes = [node for node in nodes if node.gpus or not role.gpus]
        if role.cpus > (most := max((node.cpus or NEVER for node in nodes), default=NEVER)):
            raise InputError(f"No suitable node has {counted(role.cpus, 'CPU')}. The most on one is {most}.")
        nodes = [node for node in nodes if (node.cpus or NEVER) >= role.cpus]
        if role.memory > (most := max((node.memory or NEVER for node in nodes), default=NEVER)):
            raise InputError(
                f"No suitable node has {format_memory(role.memory)} of memory. "
                f"The most on one is {format_memory(int(most))}."
            )
        return [node for node in nodes if (node.memory or NEVER) >= role.memory]

    def _too_large(self, role: Role, within: str | None, nodes: int, sizes: list[int]) -> str:
        def fits(size: int, count: int, group: int = role.rules.group) -> bool:
            sized = replace(role, gpus=size * count, nodes=count, rules=replace(role.rules, group=group))
            return self.fits(Shape((sized,), within))

        def most_nodes(size: int) -> int:
            return _largest(min(nodes, role.nodes or nodes), lambda count: fits(size, count))

        never = f"The cluster can never hold {describe_size(role.gpus, role.nodes)}{describe_rules(role, within)}."
        if role.spares and all(role.gpus % size or role.gpus < size * role.nodes for size in sizes):
            never += " Spares are whole nodes, so the job must take whole nodes too."
        each = -(-role.gpus // role.nodes) if role.nodes else 0
        sizes = [each] if role.nodes and fits(each, 1) else sizes or [0]
        gpus, count = max((count * size, count) for size in sizes for count in [most_nodes(size)])
        if not count:
            return f"{never} Not even one node fits those rules."
        largest = f"{never} The largest that fits is {describe_size(gpus, count)}"
        wanted = role.nodes or -(-role.gpus // (gpus // count))
        groups = range(min(role.rules.group, nodes + 1) - 1, 1, -1) if wanted <= nodes else ()
        group = next((group for group in groups if fits(gpus // count, wanted, group)), None)
        return f"{largest}, or all {wanted} nodes in groups of {group}." if group and wanted > count else f"{largest}."

    def _too_many_roles(self, shape: Shape) -> str:
        def cut(last: int, count: int) -> Shape:
            role = shape.roles[last]
            smaller = replace(role, gpus=-(-role.gpus // role.nodes) * count, nodes=count)
            return replace(shape, roles=(*shape.roles[:last], smaller))

        def name(index: int) -> str:
            return shape.roles[index].name or f"role {index + 1}"

        last = next(i for i in range(1, len(shape.roles)) if not self.fits(replace(shape, roles=shape.roles[: i + 1])))
        count = _largest(shape.roles[last].nodes, lambda count: self.fits(cut(last, count)))
        room = (
            f"the largest that fits is {describe_size(cut(last, count).roles[-1].gpus, count)}"
            if count
            else "none fits"
        )
        return (
            f"The cluster can never hold these roles together{f' in one {shape.within}' if shape.within else ''}. "
            f"For {name(last)}, beside {listed([name(index) for index in range(last)])}, {room}."
        )


def _most_gpus(node: NodeSpec, role: Role) -> int:
    return max(map(len, node.islands), default=node.gpus) if role.rules.one_island else node.gpus


def describe_size(gpus: int, nodes: int) -> str:
    if not gpus:
        return counted(nodes, "node")
    return counted(gpus, "GPU") + (f" on {counted(nodes, 'node')}" if nodes else "")


def _largest(limit: int, fits: Callable[[int], bool]) -> int:
    """The largest count up to `limit` that fits, or 0. Whatever fits must also fit when smaller."""
    return bisect_left(range(1, limit + 1), True, key=lambda count: not fits(count))
