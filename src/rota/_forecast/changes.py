"""The ways in which a job's owner could ask for something that starts sooner."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

from rota._model.jobs import JobSpec, Role
from rota._model.settings import PolicySettings
from rota._model.units import format_duration, parse_duration


@dataclass(frozen=True, slots=True)
class Change:
    spec: JobSpec  # as it would be asked for
    flags: str  # of `rota run`
    meaning: str  # a few words on what the flags do


def changes_to(job: JobSpec, policy: PolicySettings, others: Iterable[JobSpec]) -> Iterator[Sequence[Change]]:
    """Kinds of change. Within each the mildest comes first, and only the first that helps is worth offering."""
    yield _express(job, policy)
    if job.funded:
        yield [Change(replace(job, min_runtime=0.0), "--free", "never charged, but may be preempted at any time")]
        yield _shorter(job, policy)
    elif policy.default_min_runtime:
        yield [_protected_for(job, policy.default_min_runtime, "funded, so it is charged")]
    yield [_on(job, job.shape.gpus // part, "fewer GPUs") for part in (2, 4, 8) if _can_shrink(job, part)]
    yield from ([change] for change in _looser(job))
    yield _ahead_of_own(job, [other for other in others if other.project == job.project and other.id != job.id])


def _express(job: JobSpec, policy: PolicySettings) -> list[Change]:
    too_long, too_large = not 0 < job.min_runtime <= policy.express_runtime, job.shape.gpus > policy.express_gpus
    if not (policy.express_runtime and policy.express_gpus) or (too_large and not _only_role(job)):
        return []
    meaning, steps = "a trial in the express lane", list[Change]()
    if too_large:
        steps.append(_on(job, policy.express_gpus, meaning))
    if too_long:
        steps.append(_protected_for(steps[-1].spec if steps else job, policy.express_runtime, meaning))
    return [replace(steps[-1], flags=" ".join(step.flags for step in steps))] if steps else []


def _shorter(job: JobSpec, policy: PolicySettings) -> list[Change]:
    lengths = [job.min_runtime / part for part in (2, 4)]
    if job.shape.gpus <= policy.express_gpus:
        lengths = [length for length in lengths if length > policy.express_runtime]
    return [_protected_for(job, length, "a shorter minimum runtime") for length in lengths if length >= 1]


def _ahead_of_own(job: JobSpec, in_project: Sequence[JobSpec]) -> list[Change]:
    """Offered only where it costs nobody else, so as to start no race for priority among colleagues."""
    if not in_project or any(other.user != job.user for other in in_project):
        return []
    if (priority := 1 + max(other.priority for other in in_project)) <= job.priority:
        return []
    return [Change(replace(job, priority=priority), f"--priority {priority}", "ahead of your other jobs")]


def _looser(job: JobSpec) -> Iterator[Change]:
    def with_role(role: Role) -> JobSpec:
        return replace(job, shape=replace(job.shape, roles=(role,)))

    if job.prefer_wait:
        yield Change(replace(job, prefer_wait=0.0), "--prefer-wait 0s", "not holding out for what it prefers")
    if (role := _only_role(job)) is None:
        return
    rules = role.rules
    if rules.pack and not (rules.prefer_pack or job.shape.within or job.shape.prefer_within):
        loose = with_role(replace(role, rules=replace(rules, pack=None, prefer_pack=rules.pack)))
        yield Change(loose, f"--prefer-pack {rules.pack}", f"in place of --pack {rules.pack}, so it may be split")
    if rules.spread and not rules.prefer_spread:
        loose = with_role(replace(role, rules=replace(rules, spread=None, prefer_spread=rules.spread)))
        yield Change(loose, f"--prefer-spread {rules.spread}", f"in place of --spread {rules.spread}")
    if role.spares:
        yield Change(with_role(replace(role, spares=0)), "--spares 0", "no nodes kept against failures")


def _only_role(job: JobSpec) -> Role | None:
    """Flags cannot change a role that has a name."""
    role, *others = job.shape.roles
    return None if others or role.name else role


def _can_shrink(job: JobSpec, part: int) -> bool:
    return _only_role(job) is not None and job.shape.gpus >= part


def _on(job: JobSpec, gpus: int, meaning: str) -> Change:
    (role,) = job.shape.roles
    nodes = -(-gpus * role.nodes // role.gpus)  # no more on each node than it asked for
    shape = replace(job.shape, roles=(replace(role, gpus=gpus, nodes=nodes),))
    return Change(replace(job, shape=shape), f"--gpus {gpus}" + f" --nodes {nodes}" * (role.nodes > 1), meaning)


def _protected_for(job: JobSpec, seconds: float, meaning: str) -> Change:
    written = format_duration(seconds)  # which rounds; what is tried must be what is suggested
    return Change(replace(job, min_runtime=parse_duration(written)), f"--min-runtime {written}", meaning)
