"""Jobs on parts of GPUs. The harness audits every step, so these say only what is special to each case."""

import pytest

from rota._errors import InputError
from rota._model.cluster import NodeState
from rota._model.geometry import GEOMETRIES, Spot
from rota._model.jobs import JobState, Role
from rota._model.slices import GIB, Sizes, Slicing
from rota._model.units import HOUR, MINUTE, UNITS_PER_GPU
from rota._model.waits import Reserved, SlicesOutOfUse
from rota._scheduler.events import SlicesBlocked
from tests.support.scheduling import World, mig_nodes, nodes_of

SCALES_WELL = Slicing(times=((1, 700.0), (2, 360.0), (4, 190.0), (7, 120.0)))


def spot(job) -> Spot:
    return job.run.members[0].spot


def test_an_instance_goes_where_it_leaves_the_larger_placements_open():
    world = World(mig_nodes("1x1"))
    jobs = [world.submit(slicing=Slicing(size)) for size in (1, 2, 4)]
    assert list(map(spot, jobs)) == [Spot(1, 6), Spot(2, 4), Spot(4, 0)]


def test_size_three_takes_the_right_half_first_and_pays_for_three_slices_on_either():
    world = World(mig_nodes("1x1"))
    jobs = world.submit_many(2, slicing=Slicing(3))
    assert list(map(spot, jobs)) == [Spot(3, 4), Spot(3, 0)]
    assert [job.run.units for job in jobs] == [UNITS_PER_GPU * 3 // 7] * 2
    assert world.budget("a").funded_gpus == 0.86


def test_a_split_gpu_is_filled_before_an_empty_one_is_opened_on_any_node():
    world = World(mig_nodes("2x1"))
    first, second = world.submit(slicing=Slicing(7)), world.submit(slicing=Slicing(2))
    world.end(first)
    assert world.submit(slicing=Slicing(1)).nodes == second.nodes == ["n1"]


def test_memory_gets_the_smallest_size_that_has_it_on_each_model():
    world = World([*mig_nodes("1x1", "a"), *mig_nodes("1x1", "h", "H100")])
    jobs = [world.submit(slicing=Slicing(memory=20 * GIB), gpu_type=model) for model in ("A100", "H100")]
    assert [spot(job).size for job in jobs] == [3, 2]


def test_only_the_neighbours_in_the_way_are_preempted_and_only_once_unprotected():
    world = World(mig_nodes("1x1"))
    small = world.submit_many(7, "a", slicing=Slicing(1))
    world.advance(10 * MINUTE)
    pair = world.submit("b", slicing=Slicing(2))
    world.advance(49 * MINUTE)
    assert isinstance(world.why(pair), Reserved) and not world.preempted()
    world.advance(2 * MINUTE)
    assert pair.run and len(world.preempted()) == 2
    assert sum(job.run is not None for job in small) == 5


def test_free_slices_make_way_at_once():
    world = World(mig_nodes("1x1"))
    world.submit_many(7, "a", slicing=Slicing(1), min_runtime=0)
    funded = world.submit("b", slicing=Slicing(4))
    world.advance(MINUTE)
    assert funded.run and len(world.preempted()) == 4


@pytest.mark.parametrize("project", ["a", "b"])
@pytest.mark.parametrize("slicing", [Slicing(4), Slicing(7), None])
def test_a_large_request_does_not_starve_behind_a_stream_of_small_slices(project, slicing):
    world = World(mig_nodes("1x1"))
    for _ in range(7):
        world.submit("a", slicing=Slicing(1), work=50 * MINUTE)
        world.advance(7 * MINUTE)
    world.stream("a", slicing=Slicing(1), work=50 * MINUTE)
    world.advance(MINUTE)
    large = world.submit(project, slicing=slicing)
    world.advance(2 * HOUR)
    assert large.attempts


def test_the_promise_of_an_instance_leaves_the_rest_of_its_node_in_use_and_survives_a_restart():
    world = World(mig_nodes("1x1"))
    world.submit("a", slicing=Slicing(4))
    right = world.submit("a", slicing=Slicing(3))
    waiting = world.submit("b", slicing=Slicing(4))
    world.advance(5 * MINUTE)
    world.restart()
    world.end(right)
    assert waiting.promise.instance.spot == Spot(4, 0)
    assert world.submit("a", slicing=Slicing(2), min_runtime=8 * HOUR).run
    world.advance(HOUR)
    assert spot(waiting) == Spot(4, 0)


def test_a_short_job_uses_promised_slices_though_a_long_one_is_ahead_of_it():
    world = World(mig_nodes("1x1"))
    world.submit("a", slicing=Slicing(4))
    assert world.submit("b", slicing=Slicing(7)).promise
    long, short = (world.submit("a", slicing=Slicing(1), min_runtime=time) for time in (2 * HOUR, 30 * MINUTE))
    assert short.run and not long.run


def test_one_gpu_is_an_ordinary_one_if_any_is_idle_and_else_a_full_size_instance():
    world = World(mig_nodes("1x2", split=1))
    assert [spot(job) for job in world.submit_many(2)] == [None, Spot(7, 0)]


def test_a_gang_is_never_given_a_mig_gpu_even_to_mend_it():
    world = World([*nodes_of("2x1", gpu_type="A100"), *mig_nodes("1x1", "m")])
    gang = world.submit(gpus=2, nodes=2)
    world.set_node("n1", NodeState.DOWN)
    world.advance(HOUR)
    assert gang.state is JobState.QUEUED and len(gang.attempts) == 1


def test_a_job_with_times_grows_into_idle_room_and_takes_least_work_in_a_crowd():
    assert spot(World(mig_nodes("1x1")).submit(slicing=SCALES_WELL)).size == 7
    crowd = World(mig_nodes("1x1")).submit_many(7, slicing=SCALES_WELL)
    assert [spot(job).size for job in crowd] == [1] * 7


@pytest.mark.parametrize(
    ("slicing", "sizes"),
    [
        (Slicing(times=((1, 100), (2, 95), (7, 90))), Sizes((1,))),
        (Slicing(times=((1, 100), (2, 45), (7, 40))), Sizes((2, 1))),
        (Slicing(times=((1, 100), (2, 60), (3, 45)), memory=6 * GIB), Sizes((2,), (3,))),
        (Slicing(times=((1, 100), (2, 60), (3, 58)), time_limit=70), Sizes((2,))),
    ],
)
def test_sizes_that_gain_little_cost_much_lack_memory_or_overrun_the_limit_are_left_out(slicing, sizes):
    assert slicing.sizes_on(GEOMETRIES["A100"]) == sizes


def test_blocked_slices_are_planned_around_across_a_restart_until_they_are_freed():
    world = World(mig_nodes("1x1"))
    world.send(SlicesBlocked("n0", 0, (0,)))
    world.restart()
    large, small = world.submit(slicing=Slicing(4)), world.submit(slicing=Slicing(3))
    assert world.why(large) == SlicesOutOfUse(("n0",)) and spot(small) == Spot(3, 4)
    world.send(SlicesBlocked("n0", 0, ()))
    assert large.run


def test_why_tells_free_slices_from_a_placement():
    world = World(mig_nodes("1x1"))
    world.submit(slicing=Slicing(4))
    waiting = world.submit(slicing=Slicing(4))
    assert "3 slices are idle, but the largest instance that can be made there has 3" in world.why(waiting).describe()


@pytest.mark.parametrize(
    ("terms", "cause"),
    [
        ({"slicing": Slicing(5)}, "A100 has 1, 2, 3, 4, 7"),
        ({"slicing": Slicing(memory=41 * GIB)}, "The most is 40G"),
        ({"slicing": Slicing(memory=11 * GIB, times=((1, 9.0), (2, 5.0)))}, "of those sizes .* The most is 10G"),
        ({"slicing": Slicing(2, times=((1, 9.0),))}, "not both"),
        ({"slicing": Slicing(times=((1, float("nan")),))}, "time at size 1"),
        ({"slicing": Slicing(1), "gpus": 2}, "one GPU on one node"),
        ({"slicing": Slicing(1), "gpu_type": "H100"}, "has a GPU in MIG mode"),
        ({"roles": [Role(1, slicing=Slicing(1)), Role(1)]}, "several roles"),
        ({"gpus": 2}, "MIG mode runs only jobs of one GPU or less"),
    ],
)
def test_a_refusal_names_its_cause(terms, cause):
    with pytest.raises(InputError, match=cause):
        World([*mig_nodes("1x2"), *nodes_of("1x1", "h", gpu_type="H100")]).spec(**terms)


def test_slices_need_a_mig_gpu_and_mig_gpus_need_rotas_policy():
    with pytest.raises(InputError, match="no GPU of the cluster is in MIG mode"):
        World().spec(slicing=Slicing(1))
    with pytest.raises(InputError, match="knows only whole GPUs"):
        World(mig_nodes("1x1"), policy="fifo")
