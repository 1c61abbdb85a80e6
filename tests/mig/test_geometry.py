import pytest

from rota import InputError, mig
from rota._mig.batch import checked_batch
from rota._model.geometry import GEOMETRIES
from tests.support.mig import check_plan


def card(placements, **tables):
    ones = dict.fromkeys(range(9), 1.0)
    return mig.Geometry.from_placements(
        "Card", placements, **{"memory_gb": ones, "create_s": ones, "destroy_s": ones} | tables
    )


def partitions(geometry, place_id=0):
    ways = 1
    for child in geometry.children[place_id]:
        ways *= partitions(geometry, child)
    return 1 + ways if geometry.children[place_id] else 1


@pytest.mark.parametrize("name", GEOMETRIES)
def test_each_model_has_as_many_full_partitions_as_the_real_card(name):
    assert partitions(GEOMETRIES[name]) == (5 if name == "A30" else 19)


def test_size_three_blocks_four_slices_on_the_left_and_three_on_the_right():
    threes = [place.blocked for place in GEOMETRIES["A100"].placements if place.size == 3]
    assert threes == [range(4), range(4, 7)]


def test_a_cards_own_list_is_planned_for_in_whatever_order_it_comes():
    geometry = card([(1, 2, 1), (1, 0, 1), (3, 0, 3), (1, 1, 1), (1, 0, 1)])
    times = [{1: 10, 3: 9}] * 3 + [{3: 5}]
    plan = mig.plan(times, geometry)
    check_plan(plan, checked_batch(times, geometry))
    assert plan.makespan == 1 + 5 + 1 + 3 + 10


@pytest.mark.parametrize(
    ("placements", "complaint"),
    [
        ([], "no MIG placements"),
        ([(4, 0, 4), (2, 0, 2), (2, 1, 2)], "partly overlaps"),
        ([(4, 0, 4), (1, 0, 1), (1, 2, 2)], "two profiles of size 1"),
        ([(4, 0, 4), (1, 4, 1)], "does not fit"),
    ],
)
def test_a_list_that_is_no_tree_is_refused(placements, complaint):
    with pytest.raises(InputError, match=complaint):
        card(placements)


@pytest.mark.parametrize("costs", [{}, {2: -1}, {2: float("nan")}])
def test_every_size_of_a_card_needs_its_costs(costs):
    with pytest.raises(InputError, match="create time of size 2"):
        card([(2, 0, 2)], create_s=costs)
