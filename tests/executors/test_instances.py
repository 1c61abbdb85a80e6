"""MIG instances made on demand for real processes, on an emulated card and through pynvml."""

import os

import pynvml
import pytest

from rota._executors.gpu_places import other_instances_devices
from rota._executors.instances import InstanceTask
from rota._model.geometry import Spot
from rota._model.job_settings import JobSettings
from rota._model.sightings import Holder
from rota._scheduler.events import Exit
from tests.support.runs import bash, until
from tests.support.slicing import SlicedRuns, on
from tests.support.supervising import folder_of

SHOWS_ITS_INSTANCE = bash('echo "$CUDA_VISIBLE_DEVICES $ROTA_SLICES"; echo ready; exec sleep 600')


@pytest.fixture
def runs(tmp_path):
    with SlicedRuns(tmp_path) as runs:
        yield runs


def test_a_new_instance_leaves_busy_and_foreign_ones_untouched_and_goes_with_its_job(runs):
    foreign = runs.card.create(Spot(1, 6))
    first = runs.launch_until_ready(on(Spot(2, 0), SHOWS_ITS_INSTANCE))
    before = runs.card.instances()
    assert runs.log(first).startswith(f"{before[1].uuid} 2\n")

    ended = runs.run(on(Spot(1, 2), bash('echo "$CUDA_VISIBLE_DEVICES"')))
    assert (ended.exit, runs.log(ended.job)[:4]) == (Exit.FINISHED, "MIG-")
    assert runs.card.instances() == before
    assert runs.holders() == [(Holder.JOB, first), (Holder.FOREIGN, None)]

    runs.stop(first)
    assert runs.card.instances() == [foreign]


def test_the_operators_scripts_are_told_the_instance_and_not_its_gpu(runs):
    note = bash(f"echo $ROTA_GPUS >> {runs.folder}/told")
    job = runs.run(on(Spot(1, 0), bash("echo $CUDA_VISIBLE_DEVICES")), settings=JobSettings(before=note, after=note))
    assert (runs.folder / "told").read_text() == 2 * runs.log(job.job)


def test_a_create_that_fails_is_a_failed_launch_and_the_obstacle_is_told_of_first(runs):
    foreign = runs.card.create(Spot(3, 4))
    ended = runs.run(on(Spot(1, 5), bash("touch ran")))
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n0")
    assert "the instance of size 3 at slice 4 has some of its slices" in ended.detail
    assert runs.holders_at_end[ended.job] == [(Holder.FOREIGN, None)]
    assert runs.card.instances() == [foreign] and not (runs.folder / "ran").exists()


def test_an_instance_that_stays_in_use_is_set_aside_and_removed_once_it_is_free(runs):
    job = runs.launch_until_ready(on(Spot(2, 2), SHOWS_ITS_INSTANCE))
    [instance] = runs.card.instances()
    runs.card.set_in_use(instance)
    runs.stop(job)
    assert runs.holders_at_end[job] == [(Holder.SET_ASIDE, None)]
    assert "still in use, so its slices are set aside" in runs.log(job)

    runs.card.set_in_use(instance, False)
    until(lambda: not runs.holders())
    assert runs.card.instances() == []


def test_the_drivers_refusals_to_create_and_to_destroy_are_dealt_with(nvml, tmp_path, monkeypatch):
    card = nvml.mig_card(tmp_path / "card")
    for name, value in card.environment.items():
        monkeypatch.setenv(name, value)
    with SlicedRuns(tmp_path, card.card.uuid) as runs:
        card.fail("nvmlDeviceCreateGpuInstanceWithPlacement", pynvml.NVML_ERROR_NO_PERMISSION, times=1)
        refused = runs.run(on(Spot(3, 4), bash("true")))
        assert refused.exit is Exit.NOT_LAUNCHED and "no permission" in refused.detail

        job = runs.launch_until_ready(on(Spot(3, 4), SHOWS_ITS_INSTANCE))
        card.set_in_use(uuid := runs.log(job).split()[0])
        runs.stop(job)
        assert (runs.holders_at_end[job], card.instances()) == ([(Holder.SET_ASIDE, None)], {uuid: ("3g.40gb", 4)})
        card.set_in_use(uuid, False)
        until(lambda: not runs.holders())
        assert not card.instances()


def test_a_restart_adopts_what_runs_and_removes_only_what_dead_runs_left(runs):
    foreign = runs.card.create(Spot(1, 6))
    kept, killed = (runs.launch(on(Spot(1, first), SHOWS_ITS_INSTANCE)) for first in (0, 1))
    for job in (kept, killed):
        runs.wait_for_output(job, "ready")
    own = next(each for each in runs.card.instances() if each.spot.slice == 0)
    runs.executor.close()
    runs.kill_supervisor(killed)

    runs.start_executor()
    runs.executor.recover([(kept, 1), (killed, 1)])
    assert runs.card.instances() == [foreign, own]
    assert runs.holders() == [(Holder.JOB, kept), (Holder.FOREIGN, None)]
    assert (runs.wait(killed).exit, runs.report(kept)) == (Exit.LOST, None)


def test_a_job_whose_instance_was_erased_is_lost_and_a_successor_in_its_place_is_spared(runs):
    job = runs.launch_until_ready(on(Spot(4, 0), SHOWS_ITS_INSTANCE))
    runs.card.reboot()
    successor = runs.card.create(Spot(4, 0))
    ended = runs.wait(job)
    assert ended.exit is Exit.LOST and "MIG instance on n0 was removed" in ended.detail
    assert runs.card.instances() == [successor] and not runs.processes()


def test_devices_that_are_known_only_once_the_instance_is_made_are_denied_in_time(runs, monkeypatch):
    made = '{"format": 1, "uuid": "MIG-x", "denied_devices": [[1, 5]]}'  # /dev/zero, for another instance's device
    monkeypatch.setattr(InstanceTask, "program", lambda task: [*bash(f"echo '{made}' > {task.run}/instance.json")])
    job = runs.run(on(Spot(1, 0), bash("head -c1 /dev/zero"))).job
    start = folder_of(runs, job).read_start()
    if start.why_not_limited:
        pytest.skip(start.why_not_limited)
    assert "not permitted" in runs.log(job) and start.cgroups and not any(map(os.path.exists, start.cgroups))


def test_a_job_is_denied_the_devices_of_its_gpus_other_instances_and_of_reconfiguring(tmp_path):
    (tmp_path / "devices").write_text("Character devices:\n195 nvidia\n508 nvidia-caps\n509 nvidia-caps-imex\n")
    (tmp_path / "driver/nvidia-caps").mkdir(parents=True)
    (tmp_path / "driver/nvidia-caps/mig-minors").write_text(
        "config 1\nmonitor 2\ngpu0/gi0/access 3\ngpu1/gi0/access 138\ngpu1/gi0/ci0/access 139\n"
        "gpu1/gi1/access 147\ngpu1/gi1/ci0/access 148\ngpu1/gi11/access 237\ngpu11/gi0/access 1488\n"
    )
    assert other_instances_devices(1, 1, tmp_path) == ([[508, 1], [508, 138], [508, 237]], "")
    devices, why_not = other_instances_devices(1, 1, tmp_path / "elsewhere")
    assert not devices and "does not say which device files" in why_not
