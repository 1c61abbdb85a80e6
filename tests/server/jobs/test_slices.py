"""Jobs that ask for part of a GPU, through the controller and its store."""

from dataclasses import replace

import pytest

from rota import InputError, RoleRequest
from rota._executors.base import CardsSeen
from rota._model.cluster import NodeSpec
from rota._model.containers import ContainerSettings
from rota._model.geometry import GEOMETRIES
from rota._model.jobs import JobState
from rota._model.sightings import CardSeen, Holder, InstanceSeen
from rota._model.slices import GIB
from rota._model.units import HOUR
from rota._scheduler.events import Exit
from rota._server.answers.exports import past_jobs
from rota._server.config.differences import differences
from rota._server.nodes.merging import not_in_mig_mode, with_joined
from tests.support.control import emulated

NODE = NodeSpec("n0", 1, mig=(0,), geometry=GEOMETRIES["A100"])


@pytest.fixture
def sliced(control):
    setup = emulated()
    control.start(replace(setup, cluster=replace(setup.cluster, nodes=(NODE,))))
    return control


def see(control, holder=None, slices=(), problem=""):
    instances = (InstanceSeen(len(slices), tuple(slices), "MIG-x", holder),) if holder else ()
    control.controller.cards.report(CardsSeen("n0", (CardSeen(0, instances, problem),)))


def spot(control, job):
    return control.job(job).attempts[-1].ranks[0].instance


def test_slices_are_charged_as_their_part_of_a_gpu_and_keep_their_place_through_a_restart(sliced):
    small, large = sliced.submit(slices=2), sliced.submit(gpu_memory=20 * GIB)
    places = spot(sliced, small), spot(sliced, large)
    assert [place.size for place in places] == [2, 3]
    sliced.pass_time(3 * HOUR)
    sliced.crash()
    sliced.start()
    sliced.pass_time(4 * HOUR)
    sliced.end(small)
    sliced.crash()
    sliced.start()
    assert sliced.job(small).attempts[0].charged_gpu_hours == pytest.approx(2)
    budget = sliced.reports.budgets().budgets[0]
    assert (budget.used_gpu_hours, budget.funded_gpus) == (pytest.approx(5), pytest.approx(3 / 7, abs=0.01))
    assert (spot(sliced, large), sliced.job(large).held_slices) == (places[1], 3)


def test_work_lost_on_slices_counts_as_their_part_of_a_gpu(sliced):
    job = sliced.submit(slices=2, min_runtime=0)
    for _ in range(3):
        sliced.pass_time(7 * HOUR)
        claimant = sliced.submit(slices=7, project="b")
        sliced.end(job, Exit.SUCCESS)
        sliced.end(claimant)
    assert sliced.job(job).warnings[0].facts["lost_gpu_hours"] == pytest.approx(6)


def test_the_promise_of_an_instance_survives_a_restart(sliced):
    sliced.submit(slices=7, min_runtime=HOUR)
    waiting = sliced.submit(slices=3, project="b")
    promised = sliced.job(waiting).promised_start
    sliced.crash()
    sliced.start()
    assert promised and sliced.job(waiting).promised_start == promised


def test_a_job_with_times_is_given_a_size_and_its_work_is_exported_at_the_smallest(sliced):
    job = sliced.submit(slice_times={1: 4 * HOUR, 2: HOUR, 7: HOUR})
    assert sliced.job(job).held_slices == 2
    sliced.pass_time(600)
    [past] = past_jobs(sliced.controller.present(), list(JobState), 0, 10).jobs
    assert (past.ran, past.work, sliced.job(job).slice_times[7]) == (600, 2400, HOUR)


def test_slices_that_are_set_aside_as_a_job_ends_go_to_nobody_until_they_are_free(sliced):
    first, second = sliced.submit(slices=4), sliced.submit(slices=4)
    see(sliced, Holder.SET_ASIDE, range(4))
    sliced.end(first)
    sliced.controller.change_setup(replace(sliced.setup, config="/other.yaml"))  # a new scheduler must know too
    assert sliced.job(second).state is JobState.QUEUED
    assert sliced.node().mig[0].instances[0].holder is Holder.SET_ASIDE
    see(sliced)
    sliced.pass_time(0)
    assert (second, 1) in sliced.executor.launched


def test_a_card_that_cannot_be_read_takes_no_job(sliced):
    see(sliced, problem="MIG mode is off on GPU 0.")
    assert sliced.job(sliced.submit(slices=1)).state is JobState.QUEUED
    assert sliced.node().mig[0].problem == "MIG mode is off on GPU 0."


def test_creates_that_keep_failing_take_the_node_out_and_the_job_waits(sliced):
    job = sliced.submit(slices=1)
    for _ in range(sliced.setup.cluster.policy.launch_failure_limit):
        sliced.end(job, Exit.NOT_LAUNCHED, node_at_fault="n0")
    assert (sliced.job(job).state, sliced.node().state) == (JobState.QUEUED, "drain")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"slices": 2, "gpus": 1}, "--slices asks for part of one GPU, so it cannot go with --gpus"),
        ({"gpu_memory": GIB, "nodes": 2}, "--gpu-memory asks .* with --nodes"),
        ({"slices": 2, "roles": [RoleRequest("r")]}, "cannot go with roles"),
        ({"slices": 2, "slice_times": {1: 5.0}}, "Leave one out"),
        ({"slices": 0}, "slices must be 1 or more"),
        ({"slice_times": {1: float("nan")}}, "time at size 1 must be"),
        ({"gpu_memory": 41 * GIB}, "40G"),
        ({"slices": 8}, "7"),
    ],
)
def test_a_request_for_slices_that_could_never_run_is_refused(sliced, fields, message):
    with pytest.raises(InputError, match=message):
        sliced.submit(**fields)


def test_slices_are_refused_where_no_gpu_is_in_mig_mode(control):
    with pytest.raises(InputError, match="No GPU here is in MIG mode"):
        control.submit(slices=1)


def start_with_podman(control, node):
    cluster = replace(emulated().cluster, nodes=(node,), containers=ContainerSettings("podman"))
    control.start(replace(emulated(), cluster=cluster, emulated=False))


def test_a_job_in_podman_waits_for_an_ordinary_gpu_while_others_use_the_mig_one(control):
    start_with_podman(control, replace(NODE, gpus=2))
    first, second = (control.submit(gpus=1, image="ubuntu") for _ in range(2))
    control.start()
    assert control.job(second).state is JobState.QUEUED
    assert spot(control, control.submit(gpus=1)).size == 7
    control.end(first)
    assert spot(control, second) is None


@pytest.mark.parametrize("size", [{"gpus": 1}, {"slices": 2}])
def test_a_job_in_podman_that_could_only_use_a_mig_gpu_is_refused(control, size):
    start_with_podman(control, NODE)
    with pytest.raises(InputError, match="Podman finds GPUs"):
        control.submit(image="ubuntu", **size)


def test_a_gpu_cannot_leave_mig_mode_under_a_running_job(sliced):
    job = sliced.submit(slices=1)
    whole = emulated(gpus=1)
    assert whole.stranded(sliced.setup, sliced.controller.scheduler().snapshot()) == {"n0": [job]}
    [difference] = differences(sliced.setup.cluster, whole.cluster)
    assert difference.text == "n0: MIG GPUs from 0 to none; MIG geometry from A100 to none."


def test_a_node_that_the_file_lists_has_the_mig_gpus_that_it_reports():
    assert with_joined(emulated(gpus=1).cluster, {"n0": NODE}).nodes == (NODE,)
    assert "GPU 0 under `mig`, but MIG mode is off" in not_in_mig_mode(NODE, NodeSpec("n0", 1))
