import json
import os
import resource
from pathlib import Path

import pytest

from rota._executors.base import Limits, Rank
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from rota._supervisor import spawning
from rota._supervisor.system import cgroups
from tests.support.runs import bash, python

MEGABYTE = 1 << 20


def run_limited(runs, command, **request):
    job = runs.launch(Rank(Member("n0", ()), command, **request))
    ended = runs.wait(job)
    [limits] = runs.executor.inspect(job, 1).limits
    if limits.why_not:
        pytest.skip(limits.why_not)
    assert limits == Limits(**request)
    return ended


def test_a_job_over_its_memory_is_killed_and_told_why(runs):
    ended = run_limited(runs, python("b'x' * (400 << 20)"), memory=64 * MEGABYTE)
    assert (ended.exit, ended.exit_code, ended.out_of_memory) == (Exit.FAILURE, 137, True)
    assert ended.detail == "It ran out of memory (limit 64M)."


def test_a_job_is_in_groups_of_its_own_that_are_removed_afterwards(runs):
    ended = run_limited(runs, ("cat", "/proc/self/cgroup"), cpus=1, memory=64 * MEGABYTE)
    groups = [Path(path) for path in json.loads((runs.run_folder(1) / "start.json").read_text())["cgroups"]]
    assert groups
    for group in groups:
        assert f"/{group.name}\n" in runs.log(ended.job)
        assert not group.exists()


def test_two_busy_processes_share_the_one_cpu_requested(runs):
    script = "TIMEFORMAT=%P; time (timeout 1 yes >/dev/null & timeout 1 yes >/dev/null; wait)"
    assert float(runs.log(run_limited(runs, bash(script), cpus=1).job)) < 125


def test_no_request_means_no_limit(runs):
    ended = runs.run(("cat", "/proc/self/cgroup"))
    assert runs.log(ended.job) == Path("/proc/self/cgroup").read_text()
    assert runs.executor.inspect(ended.job, 1).limits == (Limits(),)


@pytest.fixture
def unit(tmp_path):
    """Plain files in the shape of a delegated v2 group, with this process alone in it."""
    group = tmp_path / "rota.service"
    group.mkdir()
    files = {"controllers": "cpu memory", "subtree_control": "", "type": "domain", "procs": str(os.getpid())}
    for name, content in files.items():
        (group / f"cgroup.{name}").write_text(content)
    (tmp_path / "cgroup").write_text("0::/rota.service\n")
    (tmp_path / "mountinfo").write_text(f"30 24 0:26 / {tmp_path} rw shared:4 - cgroup2 cgroup2 rw\n")
    return group


def confine_in(unit, **requests):
    parents = {name: cgroups.find_parent(name, os.getpid(), proc=unit.parent) for name in requests}
    return cgroups.confine(4321, "run", requests, parents)


def test_under_v2_the_server_steps_into_a_leaf_so_that_runs_can_be_limited(unit):
    confinement = confine_in(unit, cpu=2, memory=MEGABYTE)
    assert confinement == cgroups.Confinement([unit / "run"], {"cpu": 2, "memory": MEGABYTE})
    assert (unit / "rota-server/cgroup.procs").read_text() == str(os.getpid())
    assert {path.name: path.read_text() for path in (unit / "run").iterdir()} == {
        "cpu.max": "200000",
        "memory.max": "1048576",
        "memory.swap.max": "0",
        "cgroup.procs": "4321",
    }


def test_under_v2_a_server_already_in_its_leaf_makes_runs_beside_it(unit):
    (unit.parent / "cgroup").write_text("0::/rota.service/rota-server\n")
    (unit / "cgroup.subtree_control").write_text("cpu memory")
    assert confine_in(unit, cpu=1).groups == [unit / "run"]


def test_under_v2_other_programs_are_never_moved(unit):
    (unit / "cgroup.procs").write_text(f"{os.getpid()}\n{os.getppid()}\n")
    confinement = confine_in(unit, memory=MEGABYTE)
    assert "No memory limit: the server shares" in confinement.why_not
    assert not any(path.is_dir() for path in unit.iterdir())


def test_a_controller_that_is_not_delegated_is_named_and_the_other_still_applies(unit):
    (unit / "cgroup.controllers").write_text("memory")
    confinement = confine_in(unit, cpu=1, memory=MEGABYTE)
    assert confinement.limits == {"memory": MEGABYTE}
    assert confinement.why_not == f"No CPU limit: the cpu controller is not delegated to {unit}."


def test_a_system_without_control_groups_says_so(unit):
    (unit.parent / "mountinfo").write_text("")
    assert "no control group with the cpu controller is mounted" in confine_in(unit, cpu=1).why_not


def test_a_job_gets_the_limit_on_open_files_that_the_server_had_before_raising_its_own(runs, monkeypatch):
    first = resource.getrlimit(resource.RLIMIT_NOFILE)[0] // 2
    monkeypatch.setattr(spawning, "_OPEN_FILES", first)
    runs.restart()
    assert runs.log(runs.run(bash("ulimit -Sn")).job) == f"{first}\n"
