"""Real processes are killed in the middle of a run, and every result still comes exactly once."""

import os
import signal
import time
from collections import Counter
from pathlib import Path

import pytest

from rota._ensemble.journal.report import Report
from rota.ensemble import Executor
from tests.support.programs import PATIENCE, descendants, is_alive, lines, note, run, start, until

TASKS = 240
PROGRAM = """
    import os, time
    from rota.ensemble import Executor
    def task(number):
        with open("log", "a") as log:
            log.write(f"{number}\\n")
        while number == 100 and not os.path.exists("go"):
            time.sleep(0.01)
        return number
    with Executor(2, journal="journal", %s) as executor:
        sleeper = executor.command("test -e go || sleep 600")
        print(*executor.map(task, range(240)))
"""


def held_halfway(log, number):
    note(log, number)
    if number >= TASKS // 2:
        until(Path(log).with_name("go").exists)
    time.sleep(0.002)
    return number, os.getpid()


@pytest.mark.parametrize("victim", ["worker", "root.0", "root.1.0"], ids=["worker", "middle manager", "leaf"])
def test_only_what_was_killed_is_replaced(tmp_path, victim):
    log, delivered, before = str(tmp_path / "log"), [], descendants(os.getpid())
    with Executor(1, journal=tmp_path / "journal", emulate_nodes=4, fan_out=2) as executor:
        futures = [executor.submit(held_halfway, log, number) for number in range(TASKS)]
        for future in futures:
            future.add_done_callback(lambda future: delivered.append(future.result()[0]))
        until(lambda: sum(int(number) >= TASKS // 2 for number in lines(log)) == 4)  # one on each worker
        processes = {pid: name for pid, name in descendants(os.getpid()).items() if pid not in before}
        managers = {name: pid for pid, name in processes.items() if name.startswith("root.")}
        killed = managers.get(victim) or futures[0].result(PATIENCE)[1]
        doomed = {killed, *descendants(killed)}
        os.kill(killed, signal.SIGKILL)
        (tmp_path / "go").touch()
        assert [future.result(PATIENCE)[0] for future in futures] == list(range(TASKS))
        assert len(managers) == 6
        assert {pid for pid in processes if not is_alive(pid)} == doomed
    assert sorted(delivered) == list(range(TASKS))
    assert len(list(Report(tmp_path / "journal").results())) == TASKS
    if victim == "root.0":  # its children kept running and attached again, so nothing ran twice
        assert len(lines(log)) == TASKS


@pytest.mark.parametrize("shape", ["", "emulate_nodes=2, depth=2"], ids=["one process", "a tree"])
def test_a_killed_root_leaves_nothing_running_and_resumes(tmp_path, shape):
    program = start(tmp_path, PROGRAM % shape, env=os.environ | {"TMPDIR": str(tmp_path)})
    until(lambda: "100" in lines(tmp_path / "log") and Report(tmp_path / "journal").progress.succeeded)
    until(lambda: "600" in descendants(program.pid).values())
    processes = descendants(program.pid)
    program.kill()
    program.communicate(timeout=PATIENCE)
    until(lambda: not any(map(is_alive, processes)))
    assert not list(tmp_path.glob("rota-ensemble-*"))
    assert_resumes(tmp_path, PROGRAM % shape)


def test_a_preempted_program_exits_and_resumes(tmp_path):
    rota = {"ROTA_RUN_DIR": str(tmp_path), "ROTA_STOP_SIGNAL": "SIGTERM"}
    program = start(tmp_path, PROGRAM % "", env=os.environ | rota)
    until(lambda: "100" in lines(tmp_path / "log"))
    (tmp_path / "stop").touch()
    for pid in [program.pid, *descendants(program.pid)]:
        os.kill(pid, signal.SIGTERM)
    output, errors = program.communicate(timeout=PATIENCE)
    assert (output, program.returncode) == ("", 1)
    assert errors == "The ensemble was stopped. What had finished is in its journal: run it again to resume.\n"
    assert not list(Report(tmp_path / "journal").failures())
    assert_resumes(tmp_path, PROGRAM % "")


def test_ctrl_c_does_not_wait_for_the_tasks(tmp_path):
    program = start(tmp_path, PROGRAM % "", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    until(lambda: "100" in lines(tmp_path / "log"))
    program.send_signal(signal.SIGINT)
    assert program.communicate(timeout=PATIENCE)[1].endswith("KeyboardInterrupt\n")


def assert_resumes(folder, program):
    recorded = [label.rpartition(" ")[2] for label, _ in Report(folder / "journal").results()]
    (folder / "go").touch()
    assert run(folder, program).split() == list(map(str, range(TASKS)))
    runs = Counter(lines(folder / "log"))
    assert recorded and all(runs[number] == 1 for number in recorded)
    assert runs["100"] == 2
    assert len(list(Report(folder / "journal").results())) == TASKS + 1
