"""One node's way from a failed check back to service. Each method takes its record and gives the next."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rota._health.records import RELAPSES, SILENCE, Case, Finding, NodeHealth, Phase
from rota._model.health import HealthSettings
from rota._model.units import counted, format_duration


@dataclass(frozen=True, slots=True)
class Cases:
    settings: HealthSettings
    can_repair: bool  # without a repair command, a try is only a rest and another check
    now: float

    def checked(self, health: NodeHealth, findings: Sequence[Finding]) -> NodeHealth:
        failing = {finding.check for finding in findings}
        waived = tuple(check for check in health.waived if check in failing)
        health = replace(health, unproven=False, waived=waived)
        if findings := [finding for finding in findings if finding.check not in waived]:
            health = self.found(health, findings)
            return self._try_failed(health) if health.phase is Phase.VERIFYING else health
        return self._returned(health, case) if (case := health.case) and _a_pass_ends(case) else health

    def found(self, health: NodeHealth, findings: Sequence[Finding]) -> NodeHealth:
        if case := health.case:
            by_check = {each.check: each for each in (*(old for old in case.findings if old.lasting), *findings)}
            return replace(health, case=replace(case, findings=tuple(by_check.values())))
        relapse = health.returned_at is not None and self.now < health.returned_at + self.settings.relapse_window
        case = Case(Phase.WAITING, self.now, self.now, tuple(findings), relapse)
        return replace(health, case=case, tries=health.tries if relapse else 0)

    def admitted(self, health: NodeHealth) -> NodeHealth:
        """It has a place within the limit."""
        if health.tries < self.settings.repair_tries:
            return self._enter(health, Phase.DRAINING)
        if health.case and health.tries and not health.case.tried:
            window, tries = format_duration(self.settings.relapse_window), counted(health.tries, "time")
            text = f"It keeps failing again within {window} of its return, and has been tried {tries}."
            health = self.found(health, [*health.case.findings, Finding(RELAPSES, text, lasting=True)])
        return self._escalated(health)

    def set_aside(self, health: NodeHealth) -> NodeHealth:
        """A person has the node, so it gives up its place. A repair that is running is left to end."""
        paused = health.phase in (Phase.DRAINING, Phase.RESTING, Phase.VERIFYING)
        return self._enter(health, Phase.WAITING) if paused else health

    def emptied(self, health: NodeHealth) -> NodeHealth:
        if health.phase is not Phase.DRAINING:
            return health
        return self.rested(health) if self.can_repair else self._enter(health, Phase.RESTING)

    def rested(self, health: NodeHealth) -> NodeHealth:
        counts = replace(health.counts, runs=health.counts.runs + self.can_repair)
        health = self._enter(replace(health, tries=health.tries + 1, counts=counts), Phase.REPAIRING, tried=True)
        return health if self.can_repair else self.repaired(health, "")

    def repaired(self, health: NodeHealth, error: str) -> NodeHealth:
        if error:
            return self._try_failed(self._enter(health, Phase.REPAIRING, repair_error=error))
        return self._enter(_open_to_disproof(health), Phase.VERIFYING, repair_error="")

    def never_came_back(self, health: NodeHealth) -> NodeHealth:
        """Another try could do nothing for a node that does not answer."""
        text = f"It has not answered in the {format_duration(self.settings.repair_timeout)} since its repair."
        return self._escalated(
            self.found(health, [*(health.case.findings if health.case else ()), Finding(SILENCE, text)])
        )

    def mended(self, health: NodeHealth) -> NodeHealth:
        """A person's word counts only where one was asked for, or would be next. Other cases take their course."""
        is_past_trying = health.phase is Phase.WAITING and health.tries >= max(self.settings.repair_tries, 1)
        if health.phase is not Phase.NEEDS_PERSON and not is_past_trying:
            return health
        return replace(_open_to_disproof(health), unproven=True, tries=0)

    def without(self, health: NodeHealth, checks: Collection[str]) -> NodeHealth:
        if health.case is None or health.phase is Phase.REPAIRING:  # the checks after it will decide
            return health
        findings = tuple(finding for finding in health.case.findings if finding.check not in checks)
        return replace(health, case=replace(health.case, findings=findings) if findings else None)

    def forced(self, health: NodeHealth) -> NodeHealth:
        if health.phase is Phase.REPAIRING:  # it may be about to reboot the node
            return health
        failing = (finding.check for finding in health.case.findings) if health.case else ()
        return replace(health, case=None, unproven=False, tries=0, waived=tuple(sorted({*health.waived, *failing})))

    def _try_failed(self, health: NodeHealth) -> NodeHealth:
        if health.tries < self.settings.repair_tries:
            return self._enter(health, Phase.RESTING)
        return self._escalated(health)

    def _escalated(self, health: NodeHealth) -> NodeHealth:
        counts = replace(health.counts, needed_person=health.counts.needed_person + 1)
        return self._enter(replace(health, counts=counts), Phase.NEEDS_PERSON)

    def _returned(self, health: NodeHealth, case: Case) -> NodeHealth:
        counts = health.counts
        if case.phase is Phase.WAITING and not case.tried:
            return replace(health, case=None)  # nothing was done about it
        if case.phase is not Phase.NEEDS_PERSON:
            repaired = case.tried and self.can_repair
            counts = replace(counts, automatic=counts.automatic + repaired, recovered=counts.recovered + (not repaired))
        return replace(health, case=None, returned_at=self.now, counts=counts)

    def _enter(self, health: NodeHealth, phase: Phase, **changes: Any) -> NodeHealth:
        assert health.case
        return replace(health, case=replace(health.case, phase=phase, since=self.now, **changes))


def _a_pass_ends(case: Case) -> bool:
    """One blip is forgiven. A node that relapses is repaired even if it passes again, or it could flap for ever."""
    owed_a_repair = case.relapse and not case.tried and case.phase in (Phase.DRAINING, Phase.RESTING)
    return not owed_a_repair and not any(finding.lasting for finding in case.findings)


def _open_to_disproof(health: NodeHealth) -> NodeHealth:
    assert health.case
    findings = tuple(replace(finding, lasting=False) for finding in health.case.findings)
    return replace(health, case=replace(health.case, findings=findings))
