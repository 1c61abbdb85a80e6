"""The user's own list of prices and lead times. Rota has none."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from pathlib import Path

from rota._errors import InputError, quote
from rota._files.table_reader import Column, read_table
from rota._files.values import is_number, parse_name, parse_number
from rota._model.units import parse_duration
from rota._sizing.catalogue import plain_name

_REST_OF_A_BILL = ("quantity", "use", "price")
_check_price = partial(parse_number, most=10**12)
# As a spreadsheet shows money. With three decimals, the point could be a separator of thousands.
_MONEY = re.compile(r"([$€£¥₹])\s*((?:[0-9]{1,3}(?:,[0-9]{3})+|[0-9]+)(?:\.[0-9]{1,2})?)")


@dataclass(frozen=True, slots=True)
class Price:
    item: str
    unit_price: Decimal | None = None
    currency: str = ""
    lead_time: float | None = None
    line: int = 0


@dataclass(frozen=True, slots=True)
class PriceList:
    by_name: Mapping[str, Price] = field(default_factory=dict)
    currency: str = ""

    def find(self, *names: str) -> Price | None:
        return next(filter(None, (self.by_name.get(plain_name(name)) for name in names)), None)


def read_prices(path: Path) -> PriceList:
    """A bill of materials with its empty columns filled in is such a list."""
    by_name: dict[str, Price] = {}
    first_by_currency: dict[str, Price] = {}

    def check(price: Price) -> None:
        if (first := by_name.setdefault(plain_name(price.item), price)) is not price:
            raise InputError(f"{quote(price.item)} is already on line {first.line}.")
        if price.currency:
            first_by_currency.setdefault(price.currency.upper(), price)
            first = next(iter(first_by_currency.values()))
            if first.currency.upper() != price.currency.upper():
                raise InputError(
                    f"it is in {quote(price.currency)}, and line {first.line} in {quote(first.currency)}. Use one."
                )

    symbols: dict[str, None] = {}

    def parse_price(text: str) -> Decimal:
        if money := _MONEY.fullmatch(text):
            symbols[money[1]] = None
            if money[1] != next(iter(symbols)):
                raise InputError(f"{quote(text)} is in another currency than the prices in {next(iter(symbols))}.")
            text = money[2].replace(",", "")
        return Decimal(f"{_check_price(text):.4f}")

    columns = [
        Column("item", parse_name),
        Column("unit_price", parse_price, numeric=True),
        Column("currency", parse_name),
        Column("lead_time", _parse_lead_time, numeric=True),
    ]
    prices = list(read_table(path, Price, columns, check, ignored=_REST_OF_A_BILL))
    if all(price.unit_price is None and price.lead_time is None for price in prices):
        raise InputError(f"{path} gives no price or lead time. It needs the columns item, and unit_price or lead_time.")
    named = [price.currency for price in first_by_currency.values()]
    return PriceList(by_name, next(iter([*named, *symbols]), ""))


def _parse_lead_time(text: str) -> float:
    try:
        return parse_duration(text)
    except InputError:
        cause = "has no unit" if is_number(text) else "is not a lead time"
        raise InputError(f"{quote(text)} {cause}. Write it in days or weeks, like 10d or 12 weeks.") from None
