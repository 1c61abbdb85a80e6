import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from rota._ensemble.work.node import this_node
from rota._ensemble.work.output import KEPT_END, KEPT_START, read_output
from rota._ensemble.work.parcels import pack_commands
from rota._ensemble.work.shell import plain_arguments
from tests.support.pools import CPU, is_gone

# Writes its worker's pid, its own and its child's, and waits.
LINGER = "sleep 600 & echo $PPID $$ $! > pids.new; mv pids.new pids; wait"


def pids_of_lingering(driver) -> list[int]:
    driver.step_until(Path("pids").exists)
    return [int(pid) for pid in Path("pids").read_text().split()]


@pytest.mark.parametrize("words", ["a  b\tc", "'a b' \"c 'd'\" e''f ''", "--x=1,2 é 50% '$HOME;*\n'"])
def test_a_line_spawned_without_a_shell_gets_the_same_arguments(words):
    by_shell = subprocess.check_output(["/bin/sh", "-c", f"printf '%s\\0' {words}"], text=True)
    assert plain_arguments(f" program {words} ") == ["program", *by_shell.split("\0")[:-1]]


def test_lines_that_a_shell_would_act_on_go_to_one():
    lines = ["a $B", 'a "$B"', "a *", "a ~", "a; b", "a > b", "a\nb", "A=1 b", "a # b", "a\\ b", "a 'b", "a {b,c}"]
    lines += ["echo -e a", "cd a", "exit 3", "time a", "'cd' a", "true --help", "", "''", "! a", "a `b`"]
    assert [line for line in lines if plain_arguments(line)] == []


def test_commands_fail_alone_with_their_status_and_output(driver):
    Path("no-shebang").write_text("echo fine")
    Path("no-shebang").chmod(0o755)
    lines = ["echo out; echo err >&2; exit 3", "no-such-program", ["no-such-program"], "kill -9 0", ["a\0"], []]
    *failures, script, reader = driver.run(pack_commands([*lines, "./no-shebang", "cat"]))
    assert [(failure.cause, failure.status) for failure in failures] == [
        ("exited", 3),
        ("exited", 127),
        ("not started", None),
        ("exited", -9),
        ("not started", None),
        ("not started", None),
    ]
    assert (failures[0].output, failures[0].node, script, reader) == ("out\nerr\n", "here", None, None)
    assert "no-such-program" in failures[1].output and "no-such-program" in failures[2].message
    assert driver.run(pack_commands(["true"], folder="missing"))[0].cause == "not started"


def test_a_command_is_pinned_and_knows_who_it_is(driver, tmp_path):
    (tmp_path / "sub").mkdir()
    line = "echo $ROTA_TASK_ID $ROTA_TASK_ATTEMPT $CUDA_VISIBLE_DEVICES $OMP_NUM_THREADS $MINE $PWD"
    line += "; grep Cpus_allowed_list /proc/self/status; [ $ROTA_TASK_ATTEMPT = 2 ]"
    parcels = pack_commands(["true", line], env={"MINE": "x"}, folder="sub") + pack_commands([["pwd"]])
    assert driver.run(parcels, gpus=("3",), retries=1) == [None] * 3
    driver.pool.close()
    assert read_output(driver.output, 1).decode() == f"1 2 3 1 x {tmp_path}/sub\nCpus_allowed_list:\t{CPU}\n"
    assert read_output(driver.output, 2).decode() == f"{tmp_path}\n"


def test_a_node_has_what_its_affinity_and_cuda_variable_allow(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "2, GPU-ab,-1,0")
    node = this_node(len(os.sched_getaffinity(0)) + 1)
    assert node.gpus == ("2", "GPU-ab")
    assert node.cores == (*sorted(os.sched_getaffinity(0)), CPU)


def test_a_time_limit_ends_all_that_a_command_started(driver):
    failure, after = driver.run(pack_commands([LINGER, "true"]), time_limit=1)
    assert (failure.cause, after) == ("timed out", None)
    pids = pids_of_lingering(driver)[1:]
    driver.step_until(lambda: all(map(is_gone, pids)))


def test_a_flood_keeps_its_start_and_end(driver):
    [failure] = driver.run(pack_commands(["echo first; yes | head -c 30000000; echo last; exit 1"]))
    output = read_output(driver.output, 0)
    assert output.startswith(b"first\n") and output.endswith(b"last\n") and b"left out" in output
    assert len(output) < KEPT_START + KEPT_END + 100
    assert failure.output.endswith("last\n") and len(failure.output) <= 4096


def test_a_running_tasks_output_can_be_read_and_stopping_it_reports_nothing(driver):
    driver.start(pack_commands([f"echo so far; {LINGER}", "true"]))
    driver.step_until(lambda: read_output(driver.output, 0) == b"so far\n")
    pids = pids_of_lingering(driver)
    assert driver.pool.stop(0, [(0, 1)]) == [range(1), range(1, 2)]
    driver.step_until(lambda: all(map(is_gone, pids)))
    assert driver.run(pack_commands(["true"])) == [None] and list(driver.results) == [2]


def test_a_stop_signal_to_every_process_is_not_the_tasks_failure(driver):
    driver.start(pack_commands([f"[ -e pids ] || {{ {LINGER}; }}"]))
    for pid in reversed(pids_of_lingering(driver)[:2]):
        os.kill(pid, signal.SIGTERM)
    driver.step_until(lambda: driver.results)
    assert driver.results == {0: None}


def test_workers_and_commands_end_when_their_manager_is_killed(driver):
    command = f"timeout 600 {LINGER}"  # whose child is in a process group of its own
    script = f"""
import os, time
from rota._ensemble.work import board, node, parcels, pool
workers = pool.Pool(node.this_node(1), board.WorkerSetup.here())
workers.start(pool.Assignment(0, 0, 1, parcels.pack_commands([{command!r}]), ({CPU},)))
os.fork()
input()
"""
    with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE, stderr=subprocess.DEVNULL) as manager:
        pids = pids_of_lingering(driver)
        manager.kill()  # its fork lives on until its input is closed
        driver.step_until(lambda: all(map(is_gone, pids)))
