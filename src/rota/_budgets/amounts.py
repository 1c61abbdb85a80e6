"""Shares as people enter them, and the weights that give those."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from enum import Enum, auto

from rota._errors import InputError, quote
from rota._files.values import LARGEST_NUMBER, is_number, parse_number
from rota._model.units import listed

_AMOUNT = re.compile(
    r"(?P<number>[^ %]+?) ?(?:%(?: of (?:the |its )?(?P<whole>cluster|parent))?"
    r"|(?P<hours>(?:gpu[- ]?)?(?:h|hours?))(?: ?(?:/ ?|a |per )(?:w|wk|week))?)"
)
_THOUSANDS = re.compile(r"[1-9][0-9]{0,2}(,[0-9]{3})+(\.[0-9]+)?")
_LONGEST = 100
_SLACK = 0.0016  # so that three times 33.3% is the whole
_ROUNDING = 1e-7


class Unit(Enum):
    WEIGHT = auto()
    OF_PARENT = auto()
    OF_CLUSTER = auto()
    HOURS = auto()


@dataclass(frozen=True, slots=True)
class Amount:
    number: float  # a part is from 0 to 1
    unit: Unit


@dataclass(frozen=True, slots=True)
class Whole:
    """What siblings divide."""

    name: str
    of_cluster: float
    cluster_hours: float

    def part(self, amount: Amount) -> float:
        if amount.unit is Unit.OF_PARENT or not amount.number:
            return amount.number
        if amount.unit is Unit.HOURS and not self.cluster_hours:
            raise InputError("The cluster has no GPUs yet, so GPU-hours mean nothing. Give a percentage.")
        wanted = amount.number / (self.cluster_hours if amount.unit is Unit.HOURS else 1)
        if wanted > self.of_cluster * (1 + _SLACK):
            raise InputError(
                f"That is more than all of {self.name}, which has {percent(self.of_cluster)} of the cluster, or "
                f"{hours_a_week(self.of_cluster * self.cluster_hours)}."
            )
        return min(1.0, wanted / self.of_cluster)


def parse_amount(given: str | float) -> Amount:
    text = " ".join(str(given).lower().split())[:_LONGEST]
    if is_number(text):
        return Amount(parse_number(text), Unit.WEIGHT)
    if not (match := _AMOUNT.fullmatch(text)):
        raise InputError(
            f"{quote(str(given))} is not a share. Write it like 40% (of the budget above), '10% of cluster', "
            "500h (GPU-hours a week), or 3 (relative to those beside it)."
        )
    number = match["number"]
    if match["hours"]:
        return Amount(parse_number(number.replace(",", "") if _THOUSANDS.fullmatch(number) else number), Unit.HOURS)
    unit = Unit.OF_CLUSTER if match["whole"] == "cluster" else Unit.OF_PARENT
    return Amount(parse_number(number, most=100) / 100, unit)


def weights_for(amounts: Mapping[str, Amount], weights: Mapping[str, float], whole: Whole) -> dict[str, float]:
    """New weights for those named in `amounts` alone. The rest of `weights` share what is left as they did."""
    found = {name: amount.number for name, amount in amounts.items() if amount.unit is Unit.WEIGHT}
    parts = {name: whole.part(amount) for name, amount in amounts.items() if name not in found}
    if not parts:
        return found
    others = {name: weight for name, weight in {**weights, **found}.items() if name not in parts and weight}
    given = sum(parts.values())
    if given > 1 + _SLACK:
        raise InputError(f"That gives out {percent(given)} of {whole.name}.")
    if others and given > 1 - _ROUNDING:
        raise InputError(f"That leaves nothing of {whole.name} for {listed(list(others))}. If you mean it, give 0%.")
    if not others and 0 < given < 1 - _SLACK:
        raise InputError(
            f"That gives out {percent(given)} of {whole.name}, and nobody else there has a share to take the rest. "
            "Make the parts add up to 100%."
        )
    total = sum(others.values()) / (1 - given) if others else sum(weights.values()) or 100
    for name, part in parts.items():
        weight, was = part * total, weights.get(name, 0.0)
        found[name] = was if abs(weight - was) <= _ROUNDING * was else float(f"{weight:.8g}")
        if found[name] > LARGEST_NUMBER:
            raise InputError(f"That leaves next to nothing of {whole.name} for {listed(list(others))}.")
    return found


def percent(part: float) -> str:
    return f"{100 * part:.1f}".removesuffix(".0") + "%" if part >= 0.01 else f"{100 * part:.2g}%"


def hours_a_week(hours: float) -> str:
    return f"{hours:,.0f} GPU-hours a week" if hours >= 10 else f"{hours:.2g} GPU-hours a week"
