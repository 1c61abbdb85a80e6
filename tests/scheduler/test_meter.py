"""The ledger's running totals, against a plain sum over everything booked."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota._scheduler.meter import Meter

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)
times = st.integers(0, 50)
bookings = st.lists(st.tuples(times, st.integers(-9, 9)), max_size=10)


def test_a_new_meter_reads_zero():
    assert (Meter().total(10), Meter().rate) == (0, 0)


@seeded
@given(bookings, bookings)
def test_a_meter_is_exact_at_every_time_in_whatever_order_it_is_told(changes, amounts):
    meter = Meter()
    for at, by in changes:
        meter.change(at, by)
    for at, amount in amounts:
        meter.add(at, amount)
    assert meter.rate == sum(by for _, by in changes)
    for now in range(-1, 55):
        accrued = sum(by * (now - at) for at, by in changes if at <= now)
        assert meter.total(now) == accrued + sum(amount for at, amount in amounts if at <= now)


@seeded
@given(bookings, times, bookings)
def test_forgetting_the_past_changes_no_later_reading(changes, before, later_changes):
    meter, forgetful = Meter(), Meter()
    for at, by in changes:
        meter.change(at, by)
        forgetful.change(at, by)
    forgetful.forget(before)
    for at, by in later_changes:
        meter.change(at, by)
        forgetful.change(at, by)
    assert [forgetful.total(now) for now in range(before, 55)] == [meter.total(now) for now in range(before, 55)]
