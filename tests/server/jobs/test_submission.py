from dataclasses import replace
from signal import Signals

import pytest

from rota._errors import InputError
from rota._model.cluster import NodeSpec
from rota._model.units import HOUR, MINUTE
from rota._scheduler.events import Exit
from tests.support.control import emulated


def test_a_job_is_by_default_funded_resumable_and_on_one_gpu(control):
    job = control.job(control.submit())
    assert (job.gpus, job.nodes, job.min_runtime, job.resumable) == (1, 1, HOUR, True)
    assert (job.signal, job.grace, job.folder) == ("SIGTERM", 5 * MINUTE, "/home/ada")


def test_the_launch_carries_what_was_asked_for(control):
    job = control.submit(gpus=2, cpus=3, memory=1 << 30, signal="usr1", grace=7, folder="/work", env={"A": "1"})
    launch = control.executor.launched[job, 1]
    assert (launch.stop_signal, launch.grace, launch.folder) == (Signals.SIGUSR1, 7, "/work")
    assert launch.ranks[0].variables == {"A": "1"}
    assert [(rank.member.gpus, rank.cpus, rank.memory) for rank in launch.ranks] == [((0, 1), 3, 1 << 30)]


def test_nodes_without_a_count_of_gpus_get_one_each(control):
    control.start(emulated(nodes=2))
    assert control.job(control.submit(nodes=2)).gpus == 2


def test_a_job_with_no_gpu_sets_a_cpu_aside_but_is_not_held_to_it(control):
    setup = emulated()
    control.start(replace(setup, cluster=replace(setup.cluster, nodes=(NodeSpec("n0", 0, cpus=1),))))
    first, second = control.submit(), control.submit()
    assert [control.job(job).state for job in (first, second)] == ["running", "queued"]
    assert control.executor.launched[first, 1].ranks[0].cpus == 0


def test_the_only_project_needs_no_naming(control):
    control.start(emulated(projects=["solo"]))
    assert control.job(control.submit(project=None)).project == "solo"


def test_with_several_projects_the_choices_are_listed(control):
    with pytest.raises(InputError, match="Choose from: a, b"):
        control.submit(project=None)


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (["/venv/bin/python3.11", "-u", "src/train.py", "--lr", "1"], "train.py"),
        (["bash", "-c", "python train.py"], "bash"),
        (["bash", "-ec", 'cd src\npython3 train.py "$DIR/long.ckpt"'], "train.py"),
        (["./bench", "setup.py"], "bench"),
        (["\x1b\udcff"], "job"),
    ],
)
def test_a_job_is_named_after_its_script_or_program(control, command, name):
    assert control.job(control.submit(command=command)).name == name


def test_a_repeated_request_makes_one_job_even_across_a_restart(control):
    job = control.submit("key")
    control.start()
    assert control.submit("key", env={"FROM": "another shell"}) == job
    assert control.submit("other key") != job


def test_a_key_cannot_be_used_for_a_different_request(control):
    control.submit("key")
    with pytest.raises(InputError, match="different request"):
        control.submit("key", gpus=2)


def test_after_waits_for_success_and_after_any_for_any_end(control):
    first = control.submit()
    picky, easy = control.submit(after=[first]), control.submit(after_any=[first])
    assert control.job(picky).state == control.job(easy).state == "held"
    control.end(first, Exit.FAILURE, 1)
    assert (control.job(picky).state, control.job(easy).state) == ("cancelled", "running")


def test_waiting_for_the_success_of_a_failed_job_is_refused(control):
    failed = control.submit()
    control.end(failed, Exit.FAILURE, 1)
    with pytest.raises(InputError, match=f"--after-any {failed}"):
        control.submit(after=[failed])
    assert control.job(control.submit(after_any=[failed])).state == "running"


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"after": [7]}, "no job 7"),
        ({"after_any": [1]}, "no job 1"),
        ({"gpus": 2**63}, "largest that fits is 8 GPUs"),
        ({"gpus": -1}, "0 or more"),
        ({"min_runtime": 9 * HOUR}, "most allowed is 8h"),
        ({"min_runtime": float("nan")}, "must be a number"),
        ({"time_limit": 0}, "above 0"),
        ({"signal": "KILL"}, "Choose from: SIGTERM"),
        ({"folder": "relative"}, "absolute"),
        ({"name": "two\nlines"}, "printable"),
        ({"env": {"A=B": "c"}}, "contain '='"),
        ({"env": {"CUDA_VISIBLE_DEVICES": "0"}}, "Rota chooses each job's GPUs"),
        ({"env": {"ROTA_JOB_ID": "7"}}, "Rota sets it"),
        ({"command": []}, "empty"),
    ],
)
def test_a_bad_request_is_refused_and_changes_nothing(control, fields, message):
    with pytest.raises(InputError, match=message):
        control.submit(**fields)
    assert control.store.next_job_id() == 1
