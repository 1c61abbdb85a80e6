"""Packed counts, against the same sums done node by node."""

from hypothesis import given, settings
from hypothesis import strategies as st

from rota._scheduler.tallies import NodeBits

seeded = settings(derandomize=True, max_examples=100, deadline=None, database=None)


@st.composite
def clusters(draw):
    """The most that a node can count to, and two counts for each node."""
    most = draw(st.sampled_from([0, 1, 3, 4, 7, 8, 72]))
    counts = st.integers(0, most)
    return most, draw(st.lists(st.tuples(counts, counts), max_size=12))


def pack(bits, counts):
    return sum(count << bits.shift(index) for index, count in enumerate(counts))


@seeded
@given(clusters(), st.integers(0, 80) | st.just(2**63))
def test_at_least_finds_just_the_nodes_with_enough(cluster, wanted):
    most, pairs = cluster
    bits, counts = NodeBits(len(pairs), most), [count for count, _ in pairs]
    found = bits.at_least(pack(bits, counts), wanted)
    assert list(bits.indexes(found)) == [index for index, count in enumerate(counts) if count >= wanted]


@seeded
@given(clusters())
def test_covers_compares_each_node_by_itself(cluster):
    most, pairs = cluster
    bits = NodeBits(len(pairs), most)
    found = bits.covers(pack(bits, [one for one, _ in pairs]), pack(bits, [other for _, other in pairs]))
    assert list(bits.indexes(found)) == [index for index, (one, other) in enumerate(pairs) if one >= other]


def test_everyone_is_each_node_once():
    bits = NodeBits(1000, 8)
    assert bits.everyone == sum(bits.only(index) for index in range(1000))
    assert list(bits.indexes(bits.everyone)) == list(range(1000))
