import signal
import stat
import subprocess
import sys
import time

import psutil
import pytest

from rota._scheduler.events import Exit
from tests.support.runs import bash, python


def test_a_job_runs_in_its_folder_with_both_streams_in_one_log(runs):
    before = time.time()
    ended = runs.run(bash("pwd; echo trouble >&2; echo more > /dev/stderr; cat"))
    assert (ended.exit, ended.exit_code, ended.detail) == (Exit.FINISHED, 0, "")
    assert before <= ended.at <= time.time()
    assert runs.log(ended.job) == f"{runs.folder}\ntrouble\nmore\n"


@pytest.mark.parametrize(
    ("script", "code", "detail"),
    [
        ("exit 3", 3, "It exited with status 3."),
        ("kill -KILL $$", 137, "It was ended by SIGKILL."),
        ("kill -TERM 0", 143, "It was ended by SIGTERM."),
    ],
)
def test_a_failure_carries_the_code_a_shell_would_give(runs, script, code, detail):
    ended = runs.run(bash(script))
    assert (ended.exit, ended.exit_code, ended.detail) == (Exit.FAILURE, code, detail)


@pytest.mark.parametrize(
    ("command", "folder", "code", "line"),
    [
        ("trian", "/", 127, "rota: cannot run 'trian': No such file or directory\n"),
        ("/etc/passwd", "/", 126, "rota: cannot run '/etc/passwd': Permission denied\n"),
        ("true", "/gone", 127, "rota: cannot enter the folder '/gone': No such file or directory\n"),
    ],
)
def test_a_command_that_cannot_run_is_the_jobs_failure(runs, command, folder, code, line):
    ended = runs.run((command,), folder=folder)
    assert (ended.exit, ended.exit_code, ended.node_at_fault) == (Exit.FAILURE, code, None)
    assert runs.log(ended.job) == line


@pytest.mark.parametrize(
    ("command", "advice"),
    [
        ("train.py", "python train.py"),
        ("./train.py", "python ./train.py"),
        ("train.sh", "write ./train.sh"),
        ("./train.sh", "Check its #! line"),
        ("SEED=1", "--env SEED=VALUE"),
        ("python train.py", "Leave out the quotes"),
    ],
)
def test_a_usual_mistake_in_a_command_gets_advice(runs, tmp_path, command, advice):
    (tmp_path / "train.py").touch()
    (tmp_path / "train.sh").write_bytes(b"#!/bin/sh\r\n")
    (tmp_path / "train.sh").chmod(0o755)
    assert advice in runs.log(runs.run((command,), folder=str(tmp_path)).job)


def test_an_argument_that_no_program_could_take_is_the_jobs_failure(runs):
    ended = runs.run(("echo", "a\0b"))
    assert ended.exit_code == 126
    assert runs.log(ended.job).startswith("rota: cannot run 'echo': ")


def test_daemons_are_gone_before_the_end_is_reported(runs):
    script = """
        (trap '' TERM; setsid env -i bash -c 'sleep 600 & touch detached; sleep 600' &)
        sleep 600 &
        until [ -e detached ]; do sleep 0.01; done
    """
    assert runs.run(bash(script)).exit is Exit.FINISHED
    assert runs.processes() == []


def test_a_job_inherits_no_descriptor_and_no_ignored_signal(runs):
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        runs.restart()
    finally:
        signal.signal(signal.SIGHUP, previous)
    signals = runs.run(("grep", "-E", "^Sig(Ign|Blk)", "/proc/self/status"))
    descriptors = runs.run(bash("ls /proc/$$/fd; true"))
    masks = [int(line.split()[1], 16) for line in runs.log(signals.job).splitlines()]
    assert [mask & 0x7FFFFFFF for mask in masks] == [0, 0]  # the C library keeps a few above these
    assert runs.log(descriptors.job).split() == ["0", "1", "2"]


def test_arguments_that_are_not_utf8_arrive_unchanged(runs):
    ended = runs.run(("printf", "%s", "é\udcff"))
    assert runs.executor.read_log(ended.job, 1, 0) == b"\xc3\xa9\xff"


def test_run_folders_are_private_and_hold_no_environment(runs):
    runs.run(("/bin/true",), environment={"HF_TOKEN": "s3cret"})
    for path in (runs.root, *runs.root.rglob("*")):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0, path
        assert not path.is_file() or b"s3cret" not in path.read_bytes()


def test_a_supervisor_is_small_and_holds_none_of_the_servers_variables(runs, monkeypatch):
    monkeypatch.setenv("ROTA_TOKEN", "s3cret")
    runs.restart()
    supervisor: psutil.Process = runs.supervisor(runs.launch_until_ready(bash("echo ready; sleep 600")))
    assert supervisor.memory_info().rss < 15_000_000
    assert "ROTA_TOKEN" not in supervisor.environ()


@pytest.mark.parametrize("module", ["rota._supervisor.launcher", "rota.job"])
def test_only_the_standard_library_is_imported(module):
    source = f"import sys; before = set(sys.modules); import {module}; print(*set(sys.modules) - before)"
    loaded = subprocess.run(python(source), capture_output=True, text=True, check=True).stdout.split()
    foreign = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert {name for name in foreign if not name.startswith("rota._supervisor")} <= {"rota", "rota.job"}
