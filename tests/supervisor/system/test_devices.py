"""Cores and device files, for GPUs that the NVML stand-in describes."""

import json
import os
import resource
import stat
import subprocess
from pathlib import Path

import pytest

from rota._executors.gpu_places import GpuPlace, near_cores
from rota._supervisor.system import cgroups
from tests.support.nvml import Card, StandIn
from tests.support.runs import bash, python

MINORS = (200, 201, 202)  # as the stand-in numbers them; no driver answers there, so opening one fails harmlessly
TRY_DEVICES = "for n in 200 201 202; do cat nvidia$n 2>&1 | grep -q 'not permitted' && echo -n \"$n \"; done; echo"
ON_A_NODE = """
    import json, pathlib, sys
    from rota._executors.base import Rank
    from rota._model.job_settings import JobSettings
    from rota._model.jobs import Member
    from rota._supervisor.inside.frames import Kind
    from tests.support.runs import Runs, bash
    from tests.support.supervising import Visitor, folder_of

    folder, script, gpus, near_cores = json.loads(sys.argv[1])
    with Runs(pathlib.Path(folder)) as runs:
        runs.restart(emulated=False, gpu_ids=["GPU-a", "GPU-b"])
        rank = Rank(Member("n0", tuple(gpus)), bash(f"{script}; echo ready; sleep 60"))
        job = runs.launch_until_ready(rank, settings=JobSettings(near_cores=near_cores))
        visit = Visitor.running(folder_of(runs, job), script).rest()[Kind.OUTPUT].decode()
        runs.stop(job)
        start = folder_of(runs, job).read_start()
        print(json.dumps([runs.log(job).removesuffix("ready\\n"), visit, start.why_not_limited, start.cgroups]))
"""


@pytest.fixture(scope="module")
def stand_in(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def device_files(tmp_path):
    try:
        for minor in MINORS:
            os.mknod(tmp_path / f"nvidia{minor}", stat.S_IFCHR | 0o666, os.makedev(195, minor))
    except PermissionError:
        pytest.skip("making stand-in device files needs root")
    if os.statvfs(tmp_path).f_flag & os.ST_NODEV:
        pytest.skip("device files do not work in the temporary folder")


def on_a_node(environment, folder, script, gpus, near_cores=True):
    """What the job printed, what a visitor did, why it is not limited, and its groups. Rota is given two GPUs."""
    command = [*python(ON_A_NODE), json.dumps([str(folder), script, gpus, near_cores])]
    return json.loads(subprocess.check_output(command, env=environment, cwd=Path(__file__).parents[3]))


def three_cards(stand_in):
    return stand_in.environment(Card("GPU-a"), Card("GPU-b"), Card("GPU-c"))


@pytest.mark.parametrize(("gpus", "denied"), [([1], "200 202 \n"), ([], "200 201 202 \n")])
def test_a_job_and_its_visitors_can_open_only_its_own_gpus(stand_in, tmp_path, device_files, gpus, denied):
    log, visit, why_not, groups = on_a_node(three_cards(stand_in), tmp_path, TRY_DEVICES, gpus)
    if "other GPUs" in why_not:
        pytest.skip(why_not)
    assert log == visit == denied
    assert groups
    assert not any(map(os.path.exists, groups))


def test_a_node_that_cannot_keep_a_job_off_other_gpus_says_so(stand_in, tmp_path):
    why_not = on_a_node(stand_in.environment(init_status=9), tmp_path, "echo", [0])[2]
    assert "Nothing keeps it off other GPUs: the driver does not say" in why_not


def test_version_2_denies_devices_with_a_filter(tmp_path, device_files):
    proc = tmp_path / "proc"  # this process as a machine with only version 2 would show it
    proc.mkdir()
    lines = Path("/proc/self/cgroup").read_text().splitlines()
    (proc / "cgroup").write_text("\n".join(line for line in lines if line.startswith("0::")))
    (proc / "mountinfo").write_text(Path("/proc/self/mountinfo").read_text())
    confinement = cgroups.Confinement()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(bash(f"read; {TRY_DEVICES}; head -c1 /dev/zero"), cwd=tmp_path, **pipes) as job:
        cgroups.deny_devices(job.pid, f"rota-test-{job.pid}", [[195, 200], [195, 202], [1, 201]], confinement, proc)
        output, _ = job.communicate(b"\n")
    cgroups.remove(confinement.groups)
    if confinement.why_not:
        pytest.skip(confinement.why_not)
    assert output == b"200 202 \n\0"


@pytest.mark.parametrize("wanted", [True, False])
def test_a_job_and_its_visitors_run_on_the_cores_near_its_gpus(stand_in, tmp_path, wanted):
    if len(allowed := sorted(os.sched_getaffinity(0))) < 2:
        pytest.skip("choosing cores needs two")
    environment = three_cards(stand_in) | {"NVML_STAND_IN_CORES": f"{allowed[0]} {allowed[-1]} 0"}
    script = "python -c 'import os; print(sorted(os.sched_getaffinity(0)))'"
    log, visit, *_ = on_a_node(environment, tmp_path, script, [1], wanted)
    assert json.loads(log) == json.loads(visit) == (allowed[-1:] if wanted else allowed)


@pytest.mark.parametrize(
    ("gpus", "cpus", "allowed", "cores"),
    [
        pytest.param("a", 2, range(6), [0, 1], id="one socket"),
        pytest.param("ab", 0, range(6), [0, 1, 2, 3], id="two sockets"),
        pytest.param("a", 3, range(6), [], id="more CPUs than are near"),
        pytest.param("a", 0, [1, 2, 3], [1], id="some near ones are withheld"),
        pytest.param("ab", 0, [2, 3, 4], [], id="all near one GPU are withheld"),
        pytest.param("ax", 0, range(6), [], id="an unknown GPU"),
        pytest.param("", 1, range(6), [], id="no GPU"),
    ],
)
def test_cores_are_chosen_only_where_that_helps(gpus, cpus, allowed, cores):
    places = {"a": GpuPlace(0, (0, 1)), "b": GpuPlace(1, (2, 3))}
    assert near_cores(places, gpus, cpus, allowed) == cores


def test_a_job_may_lock_all_the_memory_that_its_node_allows(runs):
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    resource.setrlimit(resource.RLIMIT_MEMLOCK, (0, hard))
    try:
        runs.restart()
    finally:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (soft, hard))
    assert runs.log(runs.run(bash("ulimit -Sl")).job) in ("unlimited\n", f"{hard // 1024}\n")
