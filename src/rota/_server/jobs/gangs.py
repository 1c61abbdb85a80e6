"""A job's roles and rules, and the ranks of its attempts, as the API gives them."""

from collections.abc import Iterator

from rota._api import records
from rota._executors.base import Limits, RunInfo
from rota._model.jobs import Role, Shape
from rota._model.positions import Atlas
from rota._scheduler.rule_checks import describe_rules
from rota._store.rows import StoredAttempt, StoredJob


def role_records(job: StoredJob) -> Iterator[records.Role]:
    for role, program in zip(job.spec.shape.roles, job.program.roles, strict=True):
        yield records.Role(
            name=role.name,
            command=program.command,
            gpus=role.gpus,
            nodes=role.nodes,
            gpu_type=role.gpu_type,
            cpus=role.cpus or None,
            memory=role.memory or None,
            rules=role.rules,
            spares=role.spares,
            placement=", ".join(_clauses(role)),
        )


def rank_records(shape: Shape, attempt: StoredAttempt, run: RunInfo | None, atlas: Atlas) -> Iterator[records.Rank]:
    for rank, position in enumerate(atlas.positions(shape, attempt.members)):
        member = attempt.members[rank]
        yield records.Rank(
            node=member.node or None,
            gpus=member.gpus,
            limits=_limits(run.limits[rank]) if run else None,
            role=position.role,
            group=position.group,
            domains=position.domains,
            rendezvous=run.rendezvous[rank] if run else None,
            instance=member.spot,
        )


def describe_placement(shape: Shape) -> str:
    """'all in one pod, each 16 nodes in one rack'. Named roles describe their own rules."""
    clauses = [f"all in one {shape.within}"] if shape.within else []
    if not shape.roles[0].name:
        clauses += _clauses(shape.roles[0])
    if shape.prefer_within:
        clauses.append(f"preferably all in one {shape.prefer_within}")
    return ", ".join(clauses)


def _clauses(role: Role) -> Iterator[str]:
    rules = role.rules
    if strict := describe_rules(role).removeprefix(", "):
        yield strict
    if rules.prefer_pack:
        yield f"preferably {f'each {rules.group} nodes ' if rules.group else ''}in one {rules.prefer_pack}"
    if rules.prefer_spread:
        yield f"preferably spread by {rules.prefer_spread}"


def _limits(limits: Limits) -> records.Limits:
    return records.Limits(limits.cpus or None, limits.memory or None, limits.why_not or None)
