from statistics import mean

import pytest

from rota._errors import InputError
from rota._mig.workloads import MIXES, generate_batch

SIZES = (1, 2, 3, 4, 7)


def test_a_seed_gives_one_batch_and_another_seed_another():
    first, again, other = (generate_batch(15, "mixed_wide", seed, SIZES) for seed in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("mix", MIXES)
@pytest.mark.parametrize("sizes", [SIZES, (1, 2, 4)])
def test_every_task_has_a_time_at_every_size_and_none_slows_down(mix, sizes):
    least = 1 if mix.endswith("wide") else 90
    for count in range(25):
        batch = generate_batch(count, mix, 1, sizes)
        assert len(batch) == count
        for times in batch:
            assert tuple(times) == sizes
            assert least <= times[1] <= 100
            assert list(times.values()) == sorted(times.values(), reverse=True)


def test_mixes_scale_as_they_are_named():
    poor, mixed, good = (
        mean(times[1] / times[7] for times in generate_batch(200, f"{name}_narrow", 1, SIZES))
        for name in ("poor", "mixed", "good")
    )
    assert poor < 2.5 < mixed < 4.5 < good


def test_half_of_a_poor_batch_scales_to_two_slices_and_half_of_those_better_than_linearly():
    speedups = [times[1] / times[2] for times in generate_batch(400, "poor_narrow", 1, SIZES)]
    assert sum(speedup > 1.8 for speedup in speedups) == 200
    assert 70 < sum(speedup > 2.001 for speedup in speedups) <= 100


def test_an_unknown_mix_is_named():
    with pytest.raises(InputError, match="Did you mean 'mixed_wide'"):
        generate_batch(5, "mixedwide", 1, SIZES)
