"""Why a node is not plainly up, in words."""

from collections.abc import Iterable
from dataclasses import dataclass

from rota._health.cases import Cases
from rota._health.records import LAUNCHES, Case, Finding, NodeHealth, Order, Phase, Window
from rota._model.units import counted


@dataclass(frozen=True, slots=True)
class Cause:
    kind: str  # down, needs_person, repairing, checking, maintenance, drain, unhealthy, suspect, or an `Away`
    text: str
    since: float | None


def is_out_for_health(health: NodeHealth) -> bool:
    """Beyond the limit a node stays in service, unless it cannot launch: it would only swallow jobs."""
    if (case := health.case) is None:
        return False
    return case.phase is not Phase.WAITING or any(finding.check == LAUNCHES for finding in case.findings)


def of(health: NodeHealth, window: Window | None, cases: Cases) -> list[Cause]:
    """`window` is the one for which the node has closed, if any."""
    found = []
    if absence := health.absence:
        found.append(Cause(absence.kind, absence.text, absence.since))
    if health.down:
        found.append(_ordered("down", "Marked down", health.down))
    if window:
        found.append(Cause("maintenance", _because(f"Maintenance window {window.id}", window.reason), window.start))
    if health.drain:
        found.append(_ordered("drain", "Drained", health.drain))
    held = bool(found)
    if health.unproven and not held and health.phase is not Phase.REPAIRING:
        found.append(Cause("checking", "It is being checked before it returns.", None))
    if case := health.case:
        kind, outlook = _outlook(health, case, cases, held=held)
        found.append(Cause(kind, f"{outlook} {_evidence(case)}", case.opened_at))
    return found


def call_for_help(health: NodeHealth, cases: Cases) -> str:
    assert health.case
    advice = f"Once it is mended, run `rota node resume {health.node}`."
    return f"Node {health.node} needs a person. {_given_up(health, cases)} {_evidence(health.case)} {advice}"


def problem(findings: Iterable[Finding]) -> str:
    return " ".join(finding.text for finding in findings)


def _outlook(health: NodeHealth, case: Case, cases: Cases, *, held: bool) -> tuple[str, str]:
    most = max(cases.settings.repair_tries, health.tries)
    next_try = f"repair {health.tries + 1} of {most}" if cases.can_repair else "another check"
    match case.phase:
        case Phase.DRAINING | Phase.RESTING | Phase.VERIFYING if health.absence:
            return "unhealthy", "Its repair is on hold."
        case Phase.WAITING if held or health.unproven:
            return "unhealthy", "Its repair is on hold."
        case Phase.WAITING if is_out_for_health(health):
            return "unhealthy", "It waits for a place within the limit on repairs."
        case Phase.WAITING:
            return "suspect", "Kept in service, as the limit on repairs is reached."
        case Phase.DRAINING:
            return "unhealthy", f"Draining for {next_try}."
        case Phase.RESTING:
            return "unhealthy", f"Pausing before {next_try}."
        case Phase.REPAIRING:
            return "repairing", f"Repair {health.tries} of {most} is running."
        case Phase.VERIFYING:
            return "checking", "It is being checked again."
        case Phase.NEEDS_PERSON:
            return "needs_person", _given_up(health, cases)


def _given_up(health: NodeHealth, cases: Cases) -> str:
    if not cases.can_repair:
        return "No repair command is set."
    return f"{counted(health.tries, 'repair')} did not mend it." if health.tries else "It is not mended yet."


def _evidence(case: Case) -> str:
    return f"{problem(case.findings)} {case.repair_error}".rstrip()


def _ordered(kind: str, what: str, order: Order) -> Cause:
    return Cause(kind, _because(f"{what} by {order.by}", order.reason), order.at)


def _because(what: str, reason: str) -> str:
    return f"{what}: {reason.rstrip('.')}." if reason else f"{what}."
