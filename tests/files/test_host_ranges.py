import contextlib

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from rota._errors import InputError
from rota._files.host_ranges import compress_hosts, expand_hosts

seeded = settings(derandomize=True, max_examples=200, deadline=None)


@pytest.mark.parametrize(
    ("pattern", "names"),
    [
        ("007", "007"),
        ("gpu-[008-010]", "gpu-008 gpu-009 gpu-010"),
        ("a[9-10]", "a9 a10"),
        ("a[1-3,7]", "a1 a2 a3 a7"),
        ("r[1-2]n[1-2].lab", "r1n1.lab r1n2.lab r2n1.lab r2n2.lab"),
        ("a[1, 3], b", "a1 a3 b"),
    ],
)
def test_a_pattern_expands_in_order(pattern, names):
    assert expand_hosts(pattern) == names.split()


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("a[3-1]", "runs backwards"),
        ("a[1-3", "bracket without its pair"),
        ("a[[1]]", "bracket without its pair"),
        ("a[]", "not a number or a range"),
        ("a[x-z]", "not a number or a range"),
        ("a{1..3}", "not a node's name"),
        ("../a", "not a node's name"),
        ("a b", "not a node's name"),
        (",", "names no node"),
        ("a[1-999999999999]", "limit of 100,000"),
        ("a[1-999]b[1-999]", "limit of 100,000"),
        ("a[1-60000],b[1-60000]", "limit of 100,000"),
        pytest.param("a" * 300, "longer than the limit of 253", id="long"),
    ],
)
def test_a_bad_pattern_is_refused_with_the_cause(pattern, expected):
    with pytest.raises(InputError, match=expected):
        expand_hosts(pattern)


def test_consecutive_names_compress_to_a_range():
    assert compress_hosts(["a08", "a09", "a10", "a12", "b", "c9", "c10"]) == ["a[08-10]", "a12", "b", "c[9-10]"]


@seeded
@given(st.lists(st.tuples(st.sampled_from(["a", "b-"]), st.text("0129", max_size=3)).map("".join)))
def test_compressed_names_expand_to_what_they_were(names):
    assert [name for pattern in compress_hosts(names) for name in expand_hosts(pattern)] == names


@seeded
@given(st.text("a01[],- {}", max_size=12))
def test_any_pattern_is_expanded_or_refused(pattern):
    with contextlib.suppress(InputError):
        assert all(expand_hosts(pattern))
