import pytest

from rota import InputError, JobRequest, RoleRequest
from rota._api.request import with_changes
from rota._files.job_file import JobFile, read_job_file

EVERYTHING = """\
command: [python, train.py, --steps, 007]
name: sweep
project: a/a1
folder: .
gpus: 16
nodes: 2
gpu_type: H100
cpus: 8
memory: 1G
min_runtime: 2h
resumable: no
time_limit: 1d
priority: -1
after: 3
after_any: [4, 5]
signal: usr1
grace: 90s
env: {DEBUG: no, EMPTY: }
clean_env: true
"""


def read(tmp_path, text):
    (tmp_path / "job.yaml").write_text(text)
    return read_job_file(tmp_path / "job.yaml")


def test_every_flag_has_a_key(tmp_path):
    request = JobRequest(
        ["python", "train.py", "--steps", "007"],
        name="sweep",
        project="a/a1",
        folder=str(tmp_path),
        gpus=16,
        nodes=2,
        gpu_type="H100",
        cpus=8,
        memory=1 << 30,
        min_runtime=7200,
        resumable=False,
        time_limit=86400,
        priority=-1,
        after=[3],
        after_any=[4, 5],
        signal="SIGUSR1",
        grace=90,
        env={"DEBUG": "no", "EMPTY": ""},
    )
    assert read(tmp_path, EVERYTHING) == JobFile(request, clean_env=True)


def test_a_command_written_as_text_is_a_script(tmp_path):
    assert read(tmp_path, "command: |\n  cd src\n  make\n").request.command == ["bash", "-ec", "cd src\nmake\n"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("command: x\ngpu: 1", r"job\.yaml.*2.*unknown key 'gpu'\. Did you mean 'gpus'"),
        ("command: x\nmin_runtime: 30", r"job\.yaml.*2.*has no unit"),
        ("command: x\nsignal: KILL", r"job\.yaml.*2.*not a stop signal"),
        ("command: x\nfolder: nowhere", r"job\.yaml.*2.*not a folder"),
        ("command: x\ntime_limit: 0", r"job\.yaml.*above 0"),
        ("gpus: 1", "nothing to run"),
        ("command: []", "nothing to run"),
    ],
)
def test_a_mistake_is_named_with_its_place(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


def test_a_role_has_its_own_keys_and_may_leave_the_command_to_the_job(tmp_path):
    text = "command: [play]\nroles:\n  x: {command: [learn], gpus: 8, pack: rack, spares: 1, env: {A: b}}\n  y:\n"
    assert read(tmp_path, text).request.roles == (
        RoleRequest("x", ["learn"], gpus=8, pack=("rack",), spares=1, env={"A": "b"}),
        RoleRequest("y", []),
    )


@pytest.mark.parametrize(
    ("ray", "ours"),
    [
        ("{ray.io/node-id: PACK, ray.io/gpu-domain: STRICT_PACK}", "pack: ray.io/gpu-domain"),
        ("{ray.io/node-id: STRICT_PACK}", "pack: ray.io/node-id"),
        ("{ray.io/node-id: STRICT_SPREAD, rack: PACK}", "prefer_pack: rack"),
        ("{ray.io/node-id: SPREAD, pod: SPREAD, rack: STRICT_SPREAD}", "prefer_spread: pod\nspread: rack"),
    ],
)
def test_rays_spelling_means_the_same_as_ours(tmp_path, ray, ours):
    assert read(tmp_path, f"command: x\ntopology_strategy: {ray}") == read(tmp_path, f"command: x\n{ours}")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("topology_strategy: {rack: TIGHT}", "line 2: topology_strategy.rack: 'TIGHT' is not a strategy"),
        ("topology_strategy: {rack: PACK}\npack: pod", "line 3: pack: topology_strategy is given too"),
        ("topology_strategy: {ray.io/node-id: STRICT_SPREAD}\nroles: {a: {}}", "roles may share a node"),
        ("roles: [{name: a}]", "under its name"),
        ("roles: {a: {gpu: 1}}", "roles.a: unknown key 'gpu'"),
    ],
)
def test_a_mistake_in_rules_or_roles_is_named(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, f"command: x\n{text}")


@pytest.mark.parametrize("times", ["{1: 40m, 7: 9m}", "1=40m, 7=9m"])
def test_times_by_size_are_a_mapping_or_the_flags_text_and_a_flag_for_the_size_displaces_them(tmp_path, times):
    request = read(tmp_path, f"command: [tune]\ngpu_memory: 5G\nslice_times: {times}").request
    assert (request.gpu_memory, request.slice_times) == (5 << 30, {1: 2400, 7: 540})
    changed = with_changes(request, {"slices": 2})
    assert (changed.slices, changed.gpu_memory, changed.slice_times) == (2, None, {})
