"""Roles, ranks and domains laid out for people."""

import shlex
from collections.abc import Iterator, Sequence

from rota._api.phrases import loss_sentence
from rota._api.records import Attempt, Job, Rank
from rota._cli import wording
from rota._cli.terminal import Cell, Style, Styled, print_table
from rota._model.units import counted, format_duration

Field = tuple[str, Cell | None]


def rule_fields(job: Job) -> Iterator[Field]:
    wait = f"waits up to {format_duration(job.prefer_wait)} for what it prefers" if job.prefer_wait else ""
    yield "Placement", "; ".join(filter(None, [job.placement, wait]))
    yield "On failure", "only the ranks of a lost node restart" if job.restart_member else None
    for role in job.roles if job.role_names else ():
        size = f"{counted(role.gpus, 'GPU') if role.gpus else 'no GPU'} on {counted(role.nodes, 'node')}"
        each = " and ".join(wording.amounts(role.cpus, role.memory))
        terms = [size, role.gpu_type and f"of type {role.gpu_type}", each and f"{each} on each", role.placement]
        yield f"Role {role.name}", ", ".join(filter(None, terms))
        yield "", Styled(shlex.join(role.command), Style.DIM)


def attempt_fields(attempt: Attempt) -> Iterator[Field]:
    for sentence in attempt.unmet:
        yield "Not met", Styled(sentence, Style.YELLOW)
    yield "Spares", ", ".join(attempt.spares)
    for loss in attempt.losses:
        yield "Lost", f"{wording.moment(loss.at)}. {loss_sentence(loss)}"


def print_ranks(job: Job, attempt: Attempt) -> None:
    ranks = attempt.ranks
    levels = dict.fromkeys(level for rank in ranks for level in rank.domains)
    grouped = any(role.rules.group for role in job.roles)
    live_roles = len(job.roles) > 1 and attempt.ended_at is None
    columns: dict[str, Sequence[Cell]] = {
        ">  RANK": [str(index) for index in range(len(ranks))],
        "ROLE": [rank.role for rank in ranks],
        "GROUP": [str(rank.group) for rank in ranks] if grouped else [],
        "NODE": [_node(rank) for rank in ranks],
        "GPUS": [wording.rank_gpus(rank) for rank in ranks],
        **{f"{level.upper()} ": [rank.domains.get(level, "-") for rank in ranks] for level in levels},
        "RENDEZVOUS": [rank.rendezvous or "" for rank in ranks] if live_roles else [],
    }
    shown = {heading: cells for heading, cells in columns.items() if any(cells)}
    print_table(list(shown), list(zip(*shown.values(), strict=True)))


def _node(rank: Rank) -> Cell:
    return rank.node or Styled("(lost)", Style.RED)
