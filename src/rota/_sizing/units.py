"""Bandwidths, sizes, counts and power, read and written so that none can be taken in two ways.

Inside Rota a bandwidth is bytes a second in one direction, a size is bytes, and power is watts.
"""

import re

from rota._errors import InputError, quote
from rota._files.values import parse_number

_NUMBER = r"(?:[0-9]{1,3}(?:,[0-9]{3}){2,6}|[0-9][0-9_]{0,24}(?:\.[0-9]{0,15})?|\.[0-9]{1,15})(?:[eE]\+?[0-9]{1,2})?"
_QUANTITY = re.compile(rf"({_NUMBER})\s*([^\W\d_].*)?", re.DOTALL)
_DIRECTION = re.compile(
    r"[\s,(-]+(?:(?P<each>(?:each|one|per)[ -]?(?:way|direction)|unidirectional)"
    r"|(?P<both>both(?:[ -]?(?:ways|directions))?|bidirectional))\)?$",
    re.IGNORECASE,
)
_PREFIXES = "kmgtp"
_PREFIX = r"(?i:(?P<prefix>[kmgtp])(?P<binary>i)?)"
_BITS_A_SECOND = re.compile(rf"{_PREFIX}(?:bps|bE|(?i:bits?/s(?:ec)?))|(?P<capital>[KMGTP])b/s(?:ec)?")
_BYTES_A_SECOND = re.compile(rf"{_PREFIX}(?:Bps|B/s(?:ec)?|(?i:bytes?/s(?:ec)?))")
_BYTES = re.compile(rf"{_PREFIX}?(?:B|(?i:bytes?))")
_SCALE_BY_COUNT_WORD = {
    "": 1,
    **dict.fromkeys(("k", "thousand"), 10**3),
    **dict.fromkeys(("m", "million"), 10**6),
    **dict.fromkeys(("b", "g", "billion"), 10**9),
    **dict.fromkeys(("t", "trillion"), 10**12),
}
_WATTS_BY_UNIT = {"W": 1.0, "w": 1.0, "kW": 1e3, "kw": 1e3, "KW": 1e3, "MW": 1e6}
_FLOPS = re.compile(r"([tp])flop(?:s|/s)", re.IGNORECASE)
_SECONDS_BY_UNIT = {"ns": 1e-9, "us": 1e-6, "\N{MICRO SIGN}s": 1e-6, "\N{GREEK SMALL LETTER MU}s": 1e-6, "ms": 1e-3}
_ADAPTERS = re.compile(r"\s*([1-9][0-9]{0,2})\s*[xX*\N{MULTIPLICATION SIGN}](.+)")
_LARGEST = 1e21


def parse_bandwidth(text: str) -> float:
    """Bytes a second each way, from '400Gb/s' or '50 GB/s'. A rate given for 'both ways' is halved."""
    return _bandwidth(text)[0]


def parse_bus_bandwidth(text: str) -> float:
    """As parse_bandwidth, but the direction must be said, because vendors add the two up for a bus."""
    rate, directed = _bandwidth(text)
    if not directed:
        written = text.strip()
        raise InputError(
            f"{quote(text)} could be one way or both, and vendors quote a bus as both added up. "
            f"Write '{written} each way' or '{written} both ways'."
        )
    return rate


def parse_adapters(text: str) -> float:
    """What a node's adapters carry together, from '8x400Gb/s' or '3200Gb/s'."""
    several = _ADAPTERS.fullmatch(text)
    return int(several[1]) * parse_bandwidth(several[2]) if several else parse_bandwidth(text)


def parse_latency(text: str) -> float:
    """Seconds, from '5us'."""
    number, unit = _split(text, "a latency", "5us")
    if unit not in _SECONDS_BY_UNIT:
        raise InputError(f"{quote(text)} has no clear unit. Write it like 500ns, 5us or 0.1ms.")
    return number * _SECONDS_BY_UNIT[unit]


def parse_oversubscription(text: str) -> float:
    """From '3:1' or '3'."""
    down, colon, up = text.partition(":")
    ratio = parse_number(down, most=10_000) / (parse_number(up, least=0.01) if colon else 1)
    if ratio < 1:
        raise InputError(f"{quote(text)} is below 1:1. Write what nodes can send against the uplinks, like 2:1.")
    return ratio


def parse_share(text: str) -> float:
    """A part of a whole, from '50%' or '0.5'."""
    written = text.strip()
    share = parse_number(written[:-1]) / 100 if written.endswith("%") else parse_number(written)
    if not 1e-6 <= share <= 1:
        raise InputError(f"{quote(text)} is not a share above nothing and up to the whole. Write it like 50% or 0.5.")
    return share


def parse_bytes(text: str) -> float:
    """From '5TB', in powers of 1,000, or '80 GiB', in powers of 1,024."""
    number, unit = _split(text, "a size", "5TB or 80GiB")
    if not (size := _BYTES.fullmatch(unit)):
        raise InputError(f"{quote(text)} has no clear unit. Write it like 5TB (powers of 1,000) or 80GiB (of 1,024).")
    return number * _scale(size["prefix"], size["binary"])


def parse_amount(text: str) -> int:
    """A count above zero, such as of parameters or tokens, from '70B', '2T', '1.5e12' or '4096'."""
    number, unit = _split(text, "a count", "4096, 70B or 2T")
    if unit.lower() not in _SCALE_BY_COUNT_WORD:
        raise InputError(f"{quote(text)} is not a count. Write it like 4096, 70B or 2T.")
    amount = number * _SCALE_BY_COUNT_WORD[unit.lower()]
    if abs(amount - round(amount)) > 1e-9 * amount:
        raise InputError(f"{quote(text)} is not a whole number.")
    return round(amount)


def parse_power(text: str) -> float:
    """Watts, from '700 W' or '40kW'."""
    number, unit = _split(text, "power", "700W or 40kW")
    if unit not in _WATTS_BY_UNIT:
        raise InputError(f"{quote(text)} has no clear unit. Write it like 700W or 40kW.")
    return number * _WATTS_BY_UNIT[unit]


def parse_flops(text: str) -> float:
    """Operations a second, from '989 TFLOP/s' or '2.5 PFLOPS'."""
    number, unit = _split(text, "a speed of arithmetic", "989TFLOP/s")
    if not (speed := _FLOPS.fullmatch(unit)):
        raise InputError(f"{quote(text)} has no clear unit. Write it like 989TFLOP/s, without sparsity.")
    return number * _scale(speed[1], None)


def format_bytes(size: float) -> str:
    return _scaled(size, ("B", "kB", "MB", "GB", "TB", "PB"))


def format_card_memory(size: float) -> str:
    """In the powers of 1,024 that nvidia-smi shows, and that vendors mean by a card's GB."""
    return f"{_rounded(size / 2**30)} GiB"


def format_rate(rate: float) -> str:
    """For a flow that has one direction, such as reading from storage."""
    return f"{format_bytes(rate)}/s"


def format_bandwidth(rate: float) -> str:
    return f"{format_rate(rate)} each way"


def format_network(rate: float) -> str:
    """In bits, as networks are sold, and in bytes, as traffic is counted."""
    return f"{_rounded(rate * 8 / 1e9)} Gb/s ({format_rate(rate)}) each way"


def format_amount(count: float) -> str:
    return _scaled(count, ("", "k", "M", "B", "T")).replace(" ", "")


def format_power(watts: float) -> str:
    return _scaled(watts, ("W", "kW", "MW"))


def format_seconds(seconds: float) -> str:
    """To three figures, for times as short as a collective's."""
    if seconds >= 0.9995 or not seconds:
        return f"{_rounded(seconds)} s"
    return f"{_rounded(seconds * 1e3)} ms" if seconds >= 0.9995e-3 else f"{_rounded(seconds * 1e6)} us"


def _bandwidth(text: str) -> tuple[float, bool]:
    """The rate each way, and whether the direction was said."""
    written = " ".join(text[:200].split())
    direction = _DIRECTION.search(written)
    number, unit = _split(written[: direction.start()] if direction else written, "a bandwidth", "400Gb/s or 50GB/s")
    if bits := _BITS_A_SECOND.fullmatch(unit):
        rate = number * _scale(bits["prefix"] or bits["capital"], bits["binary"]) / 8
    elif octets := _BYTES_A_SECOND.fullmatch(unit):
        rate = number * _scale(octets["prefix"], octets["binary"])
    else:
        prefix = unit[0].upper() if unit[:1].lower() in ("m", "t") else "G"
        raise InputError(
            f"{quote(text)} could be bits or bytes. "
            f"Write {number:g}{prefix}b/s for bits or {number:g}{prefix}B/s for bytes, which is eight times as much."
        )
    return rate / 2 if direction and direction["both"] else rate, direction is not None


def _split(text: str, noun: str, examples: str) -> tuple[float, str]:
    if not (quantity := _QUANTITY.fullmatch(text.strip())):
        hint = " Write decimals with a point, and no separator for thousands." if "," in text else ""
        raise InputError(f"{quote(text)} is not {noun}. Write it like {examples}.{hint}")
    number = float(re.sub("[,_]", "", quantity[1]))
    if not 1e-6 <= number <= _LARGEST:
        raise InputError(f"{quote(text)} is too large." if number > 1 else f"{quote(text)} must be above zero.")
    return number, quantity[2] or ""


def _scale(prefix: str | None, binary: str | None) -> float:
    return float((1024 if binary else 1000) ** (_PREFIXES.index(prefix.lower()) + 1)) if prefix else 1.0


def _scaled(number: float, units: tuple[str, ...]) -> str:
    power = 0
    while number >= 999.5 and power < len(units) - 1:
        number, power = number / 1000, power + 1
    return f"{_rounded(number)} {units[power]}"


def _rounded(number: float) -> str:
    return f"{number:,.0f}" if number >= 100 else f"{number:.3g}"
