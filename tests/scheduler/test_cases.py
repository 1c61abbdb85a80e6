"""Situations that users of other schedulers have reported, each with the outcome that Rota must give."""

import pytest

from rota._errors import InputError
from rota._model.cluster import NodeState
from rota._model.jobs import JobState, Outcome
from rota._model.units import DAY, HOUR, MINUTE
from rota._scheduler.events import Exit
from tests.support.scheduling import World

GRACE = 5 * MINUTE


def staggered(world, number, gap, **terms):
    jobs = []
    for _ in range(number):
        jobs.append(world.submit("a", **terms))
        world.advance(gap)
    return jobs


def test_a_whole_cluster_job_gets_through_a_stream_of_small_ones_within_one_protection():
    world = World("2x8")
    staggered(world, 16, 200, work=HOUR)
    world.stream("a", work=HOUR)
    world.advance(3 * HOUR)
    large, asked = world.submit("b", 16), world.now
    world.advance(2 * HOUR)
    assert large.started <= asked + HOUR + GRACE


@pytest.mark.parametrize("project", ["a", "b"])
def test_a_short_job_runs_ahead_of_a_promised_one_without_delaying_it(project):
    world = World("2x8")
    staggered(world, 16, 200, work=HOUR)
    world.stream("a", work=HOUR)
    large = world.submit("b", 16)
    promised = large.promise.start_by
    world.advance(10 * MINUTE)
    short = world.submit(project, min_runtime=15 * MINUTE, work=15 * MINUTE)
    world.advance(HOUR)
    assert short.state is JobState.COMPLETED
    assert short.attempts[-1].end <= large.started <= promised


def test_nobody_is_preempted_for_a_job_that_still_could_not_start():
    world = World("4x8")
    world.submit_many(4, "a", 6, min_runtime=8 * HOUR)
    world.submit_many(4, "a", 2, min_runtime=20 * MINUTE)
    world.advance(HOUR)
    whole_node = world.submit("b", 8)
    world.advance(MINUTE)
    assert world.preempted() == []
    small = world.submit("b")
    world.advance(MINUTE)
    assert (small.state, whole_node.state) == (JobState.RUNNING, JobState.QUEUED)


def test_the_gpus_of_a_preempted_job_go_to_the_claimant_and_not_back_to_it():
    world = World("1x8")
    victim = world.submit("a", 8, stop_time=0)
    world.advance(2 * HOUR)
    claimant = world.submit("b", 8)
    world.advance(0)
    assert (claimant.state, victim.state) == (JobState.RUNNING, JobState.QUEUED)


def test_two_equal_teams_take_turns_without_thrashing():
    world = World("1x8")
    world.submit_many(2, "a", 8)
    world.submit_many(2, "b", 8)
    world.advance(DAY)
    assert len(world.preempted()) <= 24
    longest_turn = max(run.end - run.start for run in world.attempts() if run.end)
    assert abs(world.budget("a").used - world.budget("b").used) <= 8 * longest_turn / HOUR
    assert longest_turn < 3 * HOUR


def test_only_one_job_is_preempted_for_one_gpu():
    world = World("1x8")
    world.submit_many(8, "a")
    world.advance(2 * HOUR)
    claimant = world.submit("b")
    world.advance(30 * MINUTE)
    assert claimant.state is JobState.RUNNING
    assert len(world.preempted()) == 1


def test_no_second_victim_is_chosen_while_the_first_is_still_stopping():
    world = World("1x8")
    world.submit_many(8, "a", stop_time=GRACE)
    world.advance(2 * HOUR)
    claimant = world.submit("b")
    for _ in range(9):
        world.advance(30)
        world.send()
    assert (claimant.state, len(world.preempted())) == (JobState.QUEUED, 1)
    world.advance(30)
    assert (claimant.state, len(world.preempted())) == (JobState.RUNNING, 1)


def test_a_gang_that_loses_one_gpu_stops_whole_and_is_queued_once():
    world = World("2x8")
    gang = world.submit("a", 16)
    world.advance(2 * HOUR)
    world.submit("b")
    world.advance(MINUTE)
    assert [attempt.outcome for attempt in gang.attempts] == [Outcome.PREEMPTED]
    assert world.scheduler.queue_order() == [gang.id]
    assert sum(node.idle_gpus for node in world.scheduler.nodes()) == 15


def test_two_unused_equal_teams_that_submit_at_once_get_half_each():
    world = World("1x8")
    with world.at_once():
        world.submit_many(100, "a")
        world.submit_many(100, "b")
    assert (world.gpus_held("a"), world.gpus_held("b")) == (4, 4)


def test_a_team_that_has_idled_for_six_days_goes_first():
    world = World("1x8", {"a": 1, "b": 1, "idler": 1})
    world.stream("a", work=4 * HOUR, min_runtime=4 * HOUR)
    world.stream("b", work=4 * HOUR, min_runtime=4 * HOUR)
    world.advance(6 * DAY + HOUR)
    before = set(world.attempts())
    jobs = world.submit_many(8, "idler")
    assert world.scheduler.queue_order()[:8] == [job.id for job in jobs]
    world.advance(4 * HOUR)
    assert {run.job for run in world.attempts() if run not in before and run.start == jobs[0].started} == set(jobs)


def test_a_restart_in_the_middle_of_a_job_does_not_change_its_charge():
    world = World("1x8")
    job = world.submit("a", 8, work=HOUR)
    world.advance(20 * MINUTE)
    world.restart(away=5 * MINUTE)
    world.advance(2 * HOUR)
    world.restart()
    assert (len(job.attempts), world.budget("a").used) == (1, 8)


def test_a_job_that_ends_while_the_server_is_away_is_charged_only_until_its_end():
    world = World("1x8")
    world.submit("a", 8, work=HOUR)
    world.restart(away=3 * HOUR)
    assert world.budget("a").used == 8


def test_why_tells_of_free_gpus_that_are_scattered_and_when_a_node_will_have_enough():
    world = World("3x8")
    for gpus in (7, 6, 7):
        world.submit("a", gpus)
    world.advance(20 * MINUTE)
    text = world.why(world.submit("b", 4)).describe()
    assert text.startswith("4 GPUs are idle, but no node has 4. It is promised a start within 45m on n")


def test_a_failed_launch_frees_its_gpus_and_a_node_that_keeps_failing_is_drained():
    world = World("2x8")
    job = world.submit("a", 8, resumable=False)
    for _ in range(3):
        assert job.nodes == ["n0"]
        world.end(job, Exit.NOT_LAUNCHED, node="n0")
    first, _ = world.scheduler.nodes()
    assert (first.state, first.idle_gpus, job.nodes) == (NodeState.DRAIN, 8, ["n1"])
    assert world.budget("a").used == 0


@pytest.mark.parametrize(
    ("gpus", "nodes", "largest"),
    [(2**63, 0, "16 GPUs on 2 nodes"), (9, 1, "8 GPUs on 1 node"), (24, 3, "16 GPUs on 2 nodes")],
)
def test_a_shape_that_can_never_fit_is_refused_with_the_largest_that_does(gpus, nodes, largest):
    with pytest.raises(InputError, match=f"The largest that fits is {largest}."):
        World("2x8").submit("a", gpus, nodes=nodes)
