from itertools import product

import pytest

from rota._errors import InputError
from rota._sizing.machines import Network
from rota._sizing.prediction import Link
from rota._sizing.search import best_layouts, search
from rota._sizing.step import predict
from rota._sizing.training import Batch, Layout, Recompute, Sharding
from tests.support.training import LLAMA_8B, LLAMA_405B, MIXTRAL, hardware

BATCH = Batch(256, 4096)


def test_the_best_come_first_and_all_fit_with_tensor_traffic_on_the_bus():
    found = search(LLAMA_405B, Batch(2048, 8192), 16384, hardware())
    assert [each.step_s for each in found] == sorted(each.step_s for each in found)
    assert len({each.layout for each in found}) == 5
    assert all(each.memory.fits and not each.memory.tight and each.layout.gpus == 16384 for each in found)
    assert {flow.link for each in found for flow in each.traffic if flow.purpose == "tensor"} == {Link.BUS}


@pytest.mark.parametrize("gbit_s", [10, 100, 3200])
def test_no_layout_tried_by_hand_beats_it(gbit_s):
    nodes = hardware(network=Network(gbit_s))
    tried = [
        predict(LLAMA_8B, BATCH, Layout(32 // tp // pp, tp, pp, sharding=stage, recompute=again, micro_batch=n), nodes)
        for tp, pp, stage, again, n in product((1, 2, 4, 8), (1, 2, 4), Sharding, Recompute, (1, 2, 4))
    ]
    roomy = [one for one in tried if one.memory.fits and not one.memory.tight]
    assert search(LLAMA_8B, BATCH, 32, nodes, keep=1)[0].step_s <= min(one.step_s for one in roomy)


def test_skipping_hopeless_splits_loses_no_runner_up():
    assert search(MIXTRAL, BATCH, 64, hardware()) == search(MIXTRAL, BATCH, 64, hardware(), keep=10_000)[:5]


def test_what_the_user_fixed_stays_fixed():
    found = search(LLAMA_8B, BATCH, 32, hardware(), fixed={"tensor": 4, "recompute": Recompute.FULL})
    assert {(each.layout.tensor, each.layout.recompute) for each in found} == {(4, Recompute.FULL)}


@pytest.mark.parametrize(("shape", "sizes"), [(LLAMA_8B, range(1, 8)), (LLAMA_405B, range(8, 200, 8))])
def test_when_nothing_fits_it_names_memory_and_the_fewest_cards_that_do(shape, sizes):
    with pytest.raises(InputError, match="Memory is the limit") as refused:
        search(shape, BATCH, sizes[0], hardware())
    fewest = next(gpus for gpus in sizes if best_layouts(shape, BATCH, gpus, hardware(), keep=1))
    assert f"fewest cards that fit it are {fewest}." in str(refused.value)


def test_cards_that_the_work_cannot_be_divided_among_are_refused():
    with pytest.raises(InputError, match="can't be divided among 4 sequences"):
        search(LLAMA_8B, Batch(4, 4096), 4099, hardware())


def test_it_says_so_when_no_number_of_cards_would_do():
    with pytest.raises(InputError, match="No number of these cards"):
        search(LLAMA_405B, BATCH, 64, hardware(), fixed={"sharding": Sharding.NONE, "pipeline": 1})
