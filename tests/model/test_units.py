import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._model.units import (
    DAY,
    HOUR,
    NEVER,
    UNITS_PER_GPU,
    charge_for,
    counted,
    format_duration,
    format_memory,
    gpu_hours,
    parse_duration,
    parse_memory,
)

seeded = settings(derandomize=True, max_examples=150, deadline=None)


@pytest.mark.parametrize("text", ["90m", "1h30m", "1.5h", "01:30:00", "0-1:30:00", " 1 Hour 30 mins ", "5400s"])
def test_a_duration_may_be_written_in_many_ways(text):
    assert parse_duration(text) == 5400


def test_zero_is_the_only_duration_that_needs_no_unit():
    assert parse_duration("0") == 0
    with pytest.raises(InputError, match="Write 90s, 90m or 90h"):
        parse_duration("90")


@pytest.mark.parametrize("text", ["", "h", "-1h", "1h30", "1,5h", "01:30", "0:60:00", "1y", "nan", "1e3s"])
def test_what_is_no_duration_is_refused(text):
    with pytest.raises(InputError, match="is not a duration"):
        parse_duration(text)


def test_a_duration_above_a_century_is_refused():
    with pytest.raises(InputError, match="longer than 100 years"):
        parse_duration("36501d")


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0s"), (-5, "0s"), (1.26, "1.3s"), (59.6, "1m"), (5430, "1h30m"), (DAY + 60, "1d"), (7 * DAY, "7d")],
)
def test_a_duration_is_shown_in_its_two_largest_units(seconds, text):
    assert format_duration(seconds) == text


def test_an_endless_duration_can_be_shown():
    assert (format_duration(NEVER), format_duration(-NEVER)) == ("forever", "0s")


@seeded
@given(st.integers(0, 36500 * 86400))
def test_a_shown_duration_reads_back_within_a_twenty_fourth(seconds):
    assert seconds * 23 / 24 <= parse_duration(format_duration(seconds)) <= seconds


@pytest.mark.parametrize("text", ["1536M", "1.5G", "1.5 GiB", "1.5gb", "1572864K"])
def test_memory_is_counted_in_powers_of_1024(text):
    assert parse_memory(text) == 3 << 29


@pytest.mark.parametrize("text", ["", "512", "-1G", "G", "1X"])
def test_what_is_no_memory_size_is_refused(text):
    with pytest.raises(InputError, match="is not a memory size"):
        parse_memory(text)


def test_a_memory_size_beyond_any_machine_is_refused():
    assert parse_memory("1024T") == 1 << 50
    with pytest.raises(InputError, match="The limit is 1024T"):
        parse_memory("999999999999999T")


@pytest.mark.parametrize(
    ("size", "text"), [(0, "0K"), (2**20 - 1, "1M"), (2**30 - 1, "1G"), (1023 << 20, "1023M"), (2**63, "8388608T")]
)
def test_a_memory_size_is_rounded_before_its_unit_is_chosen(size, text):
    assert format_memory(size) == text


@pytest.mark.parametrize("parse", [parse_duration, parse_memory])
@pytest.mark.parametrize("text", ["x" * 10_000, "1\x1b[2J\nh", "90\n", "\u202e1h"], ids=range(4))
def test_a_refusal_repeats_the_input_briefly_and_on_one_plain_line(parse, text):
    with pytest.raises(InputError) as refusal:
        parse(text)
    assert str(refusal.value).isprintable() and len(str(refusal.value)) < 150


@seeded
@given(st.integers(1024, 1 << 50))
def test_a_shown_memory_size_reads_back_within_a_twentieth(size):
    assert parse_memory(format_memory(size)) == pytest.approx(size, rel=0.05)


@seeded
@given(st.text("0159.:- dhmsGgib²", max_size=12))
def test_any_text_is_parsed_or_refused(text):
    for parse in (parse_duration, parse_memory):
        with contextlib.suppress(InputError):
            assert parse(text) >= 0


def test_eight_gpus_for_an_hour_cost_eight_gpu_hours():
    assert gpu_hours(charge_for(8 * UNITS_PER_GPU, 100.25, 100.25 + HOUR)) == 8


@seeded
@given(st.lists(st.floats(0, 2e9), min_size=3, max_size=3).map(sorted))
def test_charging_in_two_parts_costs_the_same_as_in_one(times):
    start, middle, end = times
    assert charge_for(7, start, middle) + charge_for(7, middle, end) == charge_for(7, start, end)


def test_a_count_takes_the_right_form_of_its_noun():
    assert [counted(count, "GPU") for count in (0, 1, 1024)] == ["0 GPUs", "1 GPU", "1,024 GPUs"]
