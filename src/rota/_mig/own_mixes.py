"""A user's request for a made-up batch, checked: a named scaling mix or shares of their own."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from rota._errors import InputError
from rota._mig.batch import KNOWN_SIZES, check_whole
from rota._mig.workloads import MIXES, MOST_TASKS, Mix, find_mix, generate_batch
from rota._model.geometry import Geometry

_LEAST_SECONDS, _MOST_SECONDS = 0.01, 1e9  # times are rounded to 0.1 ms


def generate_checked(
    count: int,
    mix: str | Mapping[int, int],
    geometry: Geometry,
    seed: int,
    memory_bound: int | None,
    seconds: tuple[float, float] | None,
) -> list[dict[int, float]]:
    check_whole(count, "The count of tasks", 1, MOST_TASKS)
    if type(seed) is not int:
        raise InputError(f"The seed must be a whole number, not {seed!r}.")
    shape = find_mix(mix) if isinstance(mix, str) else _from_shares(mix)
    if memory_bound is not None:
        check_whole(memory_bound, "The percentage of memory-bound tasks", 0, 100)
        shape = replace(shape, memory_bound_percent=memory_bound)
    if seconds is not None:
        shape = replace(shape, one_slice_seconds=_checked_range(seconds))
    # A mix's name is part of the seed, and the benchmark's batches are drawn by name.
    unchanged = isinstance(mix, str) and shape == MIXES[mix]
    return generate_batch(count, str(mix) if unchanged else shape, seed, geometry.sizes)


def _from_shares(shares: Any) -> Mix:
    if not isinstance(shares, Mapping):
        raise InputError(f"A scaling mix is a name, or {{size: percent}}, not {shares!r}.")
    for limit, percent in shares.items():
        if type(limit) is not int or limit not in KNOWN_SIZES:
            known = ", ".join(map(str, sorted(KNOWN_SIZES)))
            raise InputError(f"The scaling mix names size {limit!r}. The sizes are {known}.")
        check_whole(percent, f"The percentage for size {limit}", 0, 100)
    if (total := sum(shares.values())) != 100:
        raise InputError(f"The scaling mix's percentages add up to {total}, not 100.")
    present = {limit: shares[limit] for limit in sorted(shares) if shares[limit]}
    return replace(MIXES["mixed_wide"], percent_by_limit=present, spreads_remainder=True)


def _checked_range(seconds: Any) -> tuple[float, float]:
    match seconds:
        case [int() | float() as least, int() | float() as most] if _LEAST_SECONDS <= least <= most <= _MOST_SECONDS:
            return float(least), float(most)
    raise InputError(
        f"The seconds on one slice must be a least and then a most, from {_LEAST_SECONDS} to {_MOST_SECONDS:,.0f}, "
        f"not {seconds!r}."
    )
