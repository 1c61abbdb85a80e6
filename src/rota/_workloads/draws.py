"""What a description leaves to chance.

Each draw maps one number between 0 and 1 to a value. Only `Random.random` is promised to stay the same between
versions of Python, and a fixed count of numbers for each job lets one key change without reshuffling the rest.
"""

from bisect import bisect_right
from dataclasses import dataclass
from itertools import accumulate
from math import exp, log
from statistics import NormalDist
from typing import Protocol

_NORMAL = NormalDist()
_P90 = _NORMAL.inv_cdf(0.9)


class Draw(Protocol):
    @property
    def mean(self) -> float: ...

    def at(self, chance: float) -> float: ...


class Weighted:
    def __init__(self, weight_by_value: dict[int, float]) -> None:
        self._values = list(weight_by_value)
        self._bounds = list(accumulate(weight_by_value.values()))
        self.mean = sum(value * weight for value, weight in weight_by_value.items()) / self._bounds[-1]

    def at(self, chance: float) -> int:
        return self._values[bisect_right(self._bounds, chance * self._bounds[-1])]


@dataclass(frozen=True, slots=True)
class Uniform:
    least: float
    most: float

    @property
    def mean(self) -> float:
        return (self.least + self.most) / 2

    def at(self, chance: float) -> float:
        return self.least + chance * (self.most - self.least)


class LogNormal:
    """Many short and a few very long, as on real clusters. What would exceed `most` is cut down to it."""

    def __init__(self, median: float, p90: float, most: float) -> None:
        self._median, self._most = median, most
        self._spread = spread = log(p90 / median) / _P90
        cut = log(most / median) / spread
        self.mean = median * exp(spread**2 / 2) * _NORMAL.cdf(cut - spread) + most * _NORMAL.cdf(-cut)

    def at(self, chance: float) -> float:
        return min(self._most, self._median * exp(self._spread * _NORMAL.inv_cdf(chance))) if chance else 0.0


def gap(rate: float, chance: float) -> float:
    """The time between two events that come independently, `rate` a second."""
    return -log(1 - chance) / rate
