"""Decides from the pulses of its ranks whether a gang has stalled. No I/O, and no clock."""

from collections.abc import Collection, Sequence

from rota._supervisor.handles import Result
from rota._supervisor.monitoring.pulse import Pulse, look_interval


class Suspicion:
    """One gang's. Pulses arrive late and out of step, so a stall is believed only once all have been heard anew."""

    def __init__(self) -> None:
        self.since: float | None = None

    def is_confirmed(
        self, timeout: float, pulses: Sequence[Pulse], results: Sequence[Result | None], now: float, heard_at: float
    ) -> bool:
        """`pulses` and `results` are by rank. Every running rank has been heard from since `heard_at`."""
        running = {pulse for pulse, result in zip(pulses, results, strict=True) if result is None}
        awaits_replacement = any(result and result.lost for result in results)
        if awaits_replacement or not _shows_no_life(running):
            self.since = None
            return False
        if self.since is None:
            self.since = now
        # The rank that did the talking may just have finished, and the silent ones be about to.
        quiet_from = max((result.at + timeout for result in results if result), default=self.since)
        return heard_at >= max(self.since, quiet_from) + 2 * look_interval(timeout)


def _shows_no_life(pulses: Collection[Pulse]) -> bool:
    """Where any rank sends heartbeats, the output of the others does not count."""
    if not pulses or Pulse.UNKNOWN in pulses or Pulse.BEATING in pulses:
        return False
    return Pulse.FLAT in pulses or Pulse.PRINTING not in pulses
