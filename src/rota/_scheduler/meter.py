"""Running totals in whole numbers, over time in milliseconds."""

from bisect import bisect_left, bisect_right


class Meter:
    """A running total whose rate changes in steps, and which can be read at any time in the window."""

    __slots__ = ("_rates", "_times", "_totals")

    def __init__(self) -> None:
        self._times: list[int] = []
        self._totals: list[int] = []
        self._rates: list[int] = []

    @property
    def rate(self) -> int:
        return self._rates[-1] if self._rates else 0

    def change(self, at: int, by: int) -> None:
        """Change the rate from `at` on. That may be before later changes, as when an ending is reported late."""
        times, rates = self._times, self._rates
        if times and at > times[-1]:
            self._totals.append(self._totals[-1] + rates[-1] * (at - times[-1]))
            times.append(at)
            rates.append(rates[-1] + by)
            return
        for step in range(self._step_at(at), len(self._times)):
            self._totals[step] += by * (self._times[step] - at)
            self._rates[step] += by

    def add(self, at: int, amount: int) -> None:
        for step in range(self._step_at(at), len(self._times)):
            self._totals[step] += amount

    def _step_at(self, at: int) -> int:
        """The index of the step that begins at `at`, which is made if there is none."""
        times, totals, rates = self._times, self._totals, self._rates
        step = bisect_right(times, at) - 1
        if step >= 0 and times[step] == at:
            return step
        total, rate = (totals[step] + rates[step] * (at - times[step]), rates[step]) if step >= 0 else (0, 0)
        times.insert(step + 1, at)
        totals.insert(step + 1, total)
        rates.insert(step + 1, rate)
        return step + 1

    def total(self, at: int) -> int:
        step = bisect_right(self._times, at) - 1
        return self._totals[step] + self._rates[step] * (at - self._times[step]) if step >= 0 else 0

    def forget(self, before: int) -> None:
        if (stale := bisect_right(self._times, before) - 1) > 0:
            del self._times[:stale], self._totals[:stale], self._rates[:stale]

    def coarsen(self, since: int, until: int, span: int) -> None:
        """Keep only the first and last step of each span in a period, with an even rate between. Those stay exact."""
        times, totals, rates = self._times, self._totals, self._rates
        first = bisect_left(times, since // span * span)
        while first < len(times) and times[first] < until:
            last = bisect_left(times, min(until, (times[first] // span + 1) * span)) - 1
            if last > first + 1:
                rates[first] = (totals[last] - totals[first]) // (times[last] - times[first])
                del times[first + 1 : last], totals[first + 1 : last], rates[first + 1 : last]
                last = first + 1
            first = last + 1
