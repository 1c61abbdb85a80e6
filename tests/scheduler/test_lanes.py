"""Packed counts, against the same sums done node by node."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota._scheduler.lanes import Lanes

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@st.composite
def clusters(draw):
    """The most that a node can count to, and two counts for each node."""
    most = draw(st.sampled_from([0, 1, 3, 4, 7, 8, 72]))
    counts = st.integers(0, most)
    return most, draw(st.lists(st.tuples(counts, counts), max_size=12))


def pack(lanes, counts):
    return sum(count << lanes.shift(index) for index, count in enumerate(counts))


@seeded
@given(clusters(), st.integers(0, 80) | st.just(2**63))
def test_at_least_finds_just_the_nodes_with_enough(cluster, wanted):
    most, pairs = cluster
    lanes, counts = Lanes(len(pairs), most), [count for count, _ in pairs]
    found = lanes.at_least(pack(lanes, counts), wanted)
    assert list(lanes.indexes(found)) == [index for index, count in enumerate(counts) if count >= wanted]


@seeded
@given(clusters())
def test_covers_compares_each_node_by_itself(cluster):
    most, pairs = cluster
    lanes = Lanes(len(pairs), most)
    found = lanes.covers(pack(lanes, [one for one, _ in pairs]), pack(lanes, [other for _, other in pairs]))
    assert list(lanes.indexes(found)) == [index for index, (one, other) in enumerate(pairs) if one >= other]


def test_everyone_is_each_node_once():
    lanes = Lanes(1000, 8)
    assert lanes.everyone == sum(lanes.only(index) for index in range(1000))
    assert list(lanes.indexes(lanes.everyone)) == list(range(1000))
