"""Working hours. A scenario begins at midnight on a Monday."""

from dataclasses import dataclass

from rota._model.units import DAY

_WEEK = 7 * DAY


@dataclass(frozen=True, slots=True)
class WorkingHours:
    """Converts between the clock and working time, which stands still outside these hours."""

    opens: float = 0.0  # seconds after midnight
    length: float = DAY  # may run on past the next midnight
    days: int = 7  # of each week, from Monday

    @property
    def part(self) -> float:
        """Of all time."""
        return self.days * self.length / _WEEK

    def worked_by(self, clock: float) -> float:
        weeks, into_week = divmod(clock - self.opens, _WEEK)
        days, into_day = divmod(min(into_week, self.days * DAY), DAY)
        return (weeks * self.days + days) * self.length + min(into_day, self.length)

    def clock_at(self, worked: float) -> float:
        days, into_day = divmod(worked, self.length)
        weeks, into_week = divmod(days, self.days)
        return self.opens + weeks * _WEEK + into_week * DAY + into_day
