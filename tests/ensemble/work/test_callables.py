"""Python tasks in real workers. They are defined inside the tests, since a worker cannot import this module."""

import ctypes
import os
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from rota._ensemble.work.board import WorkerSetup
from rota._ensemble.work.output import each_output, read_output
from rota._ensemble.work.parcels import CALLS, MAP, STARMAP, VALUES, cut, pickle_alone, wrap
from rota._ensemble.work.results import TaskError, unpack
from tests.support.pools import CPU, Driver, failures_among, is_gone


def call(function, *args, **kwargs):
    return [(CALLS, 1, (pickle_alone((0, args, kwargs)),), 0, (pickle_alone(function),))]


def calls(*functions):
    return [parcel for function in functions for parcel in call(function)]


def mapped(function, items, kind=MAP):
    return wrap(kind, items, pickle_alone(function))


@given(st.lists(st.lists(st.integers() | st.fractions(), max_size=5), max_size=4), st.data())
def test_parcels_can_be_cut_anywhere_and_cut_again(lists, data):
    items = [item for each in lists for item in each]
    parcels = [parcel for each in lists for parcel in wrap(VALUES, each)]
    for _ in range(2):
        skip = data.draw(st.integers(0, len(items)))
        take = data.draw(st.integers(0, len(items) - skip))
        items, parcels = items[skip : skip + take], cut(parcels, skip, take)
        assert unpack(parcels) == (items, {})


def test_calls_get_their_arguments_and_the_submitters_path_and_folder(tmp_path, monkeypatch):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "only_here.py").write_text("VALUE = 7")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend("lib")
    setup = WorkerSetup.here()
    monkeypatch.chdir("/")
    driver = Driver(setup)
    tasks = call(int, "11", base=2) + calls(lambda: __import__("only_here").VALUE, Path.cwd)
    assert driver.run(tasks + mapped(pow, [(2, 5)], STARMAP)) == [3, 7, tmp_path, 32]
    driver.pool.close()


def test_bad_tasks_fail_alone_among_a_hundred_thousand_quick_ones(driver):
    def task(number):
        if number % 10_000 != 5_000:
            return number
        kind = number // 10_000
        print("about to fail", kind)
        trouble = [lambda: 1 / 0, lambda: sys.exit(3), lambda: os._exit(4), lambda: ctypes.string_at(0)]
        trouble += [threading.Lock, lambda: os.kill(os.getpid(), signal.SIGKILL)]
        return trouble[kind]() if kind < len(trouble) else number

    results = driver.run(mapped(task, list(range(100_000))))
    failures = failures_among(results)
    assert {at: (failure.cause, failure.status) for at, failure in failures.items()} == {
        5_000: ("raised", None),
        15_000: ("exited", 3),
        25_000: ("crashed", 4),
        35_000: ("crashed", -signal.SIGSEGV),
        45_000: ("unpicklable", None),
        55_000: ("crashed", -signal.SIGKILL),
    }
    assert all(result == at for at, result in enumerate(results) if at not in failures)
    assert failures[25_000].output == "about to fail 2\n"
    assert "Segmentation fault" in failures[35_000].output
    error = failures[5_000].error()
    assert isinstance(error, ZeroDivisionError) and "in task" in str(error.__cause__)
    assert isinstance(failures[15_000].error(), TaskError)


def test_what_cannot_cross_between_processes_fails_alone_with_its_cause(driver):
    class Unloadable:
        def __call__(self, *_): ...

        def __reduce__(self):
            return int, ("not a number",)

    class Fatal:
        def __reduce__(self):
            os._exit(9)

    def raise_with_lock():
        raise ValueError("locked", threading.Lock())

    def raise_unloadable():
        raise ValueError(Unloadable())

    lock = threading.Lock()
    results = driver.run(
        mapped(str, [0, lock, Unloadable(), 3])
        + mapped(Unloadable(), [4])
        + calls(lambda: lock, Unloadable, raise_with_lock, raise_unloadable, Fatal, lambda: 10, lambda: 11)
    )
    messages = {at: failure.message.partition(":")[0] for at, failure in failures_among(results).items()}
    assert messages == {
        1: "its arguments cannot be pickled",
        2: "its arguments cannot be unpickled",
        4: "its function cannot be unpickled",
        5: "its function cannot be pickled",
        6: "its result cannot be unpickled",
        7: "ValueError",
        8: "ValueError",
        9: "its worker exited with status 9",
    }
    assert [results[at] for at in (0, 3, 10, 11)] == ["0", "3", 10, 11]
    assert "locked" in str(results[7].error()) and isinstance(results[8].error(), TaskError)


def test_a_task_stuck_in_c_code_is_ended_at_its_limit_with_its_children(driver):
    def hang():
        print(subprocess.Popen(["sleep", "600"], start_new_session=True).pid)
        ctypes.PyDLL(None).sleep(600)  # holds the interpreter's lock

    before, failure, after = driver.run(calls(lambda: 1, hang, lambda: 3), time_limit=1.5)
    assert (before, failure.cause, after) == (1, "timed out", 3)
    driver.step_until(lambda: is_gone(failure.output))


def test_retries_count_raises_and_crashes_alike(driver):
    def task(good_attempt):
        attempt = int(os.environ["ROTA_TASK_ATTEMPT"])
        print("attempt", attempt)
        if attempt == good_attempt:
            return attempt
        return os._exit(1) if attempt == 2 else 1 / 0

    *values, failure, last = driver.run(mapped(task, [1, 2, 3, 4, 1]), retries=2)
    assert (values, last) == ([1, 2, 3], 1)
    assert (failure.cause, failure.attempts, failure.output) == ("raised", 3, "attempt 3\n")
    assert read_output(driver.output, 2) == b"attempt 3\n"


def test_a_worker_killed_from_outside_costs_its_task_nothing(driver, tmp_path):
    def task():
        if not Path("pid").exists():
            Path("pid").write_text(str(os.getpid()))
            time.sleep(600)
        return "done"

    driver.start(calls(task))
    driver.step_until(lambda: (tmp_path / "pid").exists() and (tmp_path / "pid").read_text())
    os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)
    driver.step_until(lambda: driver.results)
    assert driver.results == {0: "done"}


def test_a_slow_task_holds_back_neither_results_nor_the_tasks_behind_it(driver, tmp_path):
    def task(number):
        Path(f"ran-{number}").touch()
        while number == 2 and not Path("go").exists():
            time.sleep(0.01)
        return number

    driver.start(mapped(task, list(range(6))))
    driver.start(mapped(task, [6, 7]))
    driver.step_until(lambda: 1 in driver.results and (tmp_path / "ran-2").exists())
    assert driver.pool.give_back(0) == [range(3, 6), range(6, 8)]
    (tmp_path / "go").touch()
    assert driver.run(mapped(task, [8])) == [8]
    assert sorted(driver.results) == [0, 1, 2, 8]
    assert len(list(tmp_path.glob("ran-*"))) == 4


def test_tasks_given_back_at_full_speed_are_neither_lost_nor_run(driver):
    parcels = mapped(abs, list(range(20_000)))
    for _ in range(10):
        tasks = driver.start(parcels)
        driver.step_until(lambda: tasks[0] in driver.results)  # noqa: B023
        given = {task for back in driver.pool.give_back(0) for task in back}
        driver.run(calls(int))
        assert {task for task in tasks if task not in driver.results} == given


def test_a_callable_is_pinned_and_never_inherits_another_gpu(driver):
    def look():
        in_child = subprocess.check_output("echo $ROTA_TASK_ID", shell=True, text=True)
        names = ["CUDA_VISIBLE_DEVICES", "OMP_NUM_THREADS", "ROTA_TASK_ID"]
        return os.getpid(), os.sched_getaffinity(0), *map(os.environ.get, names), in_child

    last = max(os.sched_getaffinity(0))
    [plain] = driver.run(calls(look))
    [on_gpu] = driver.run(calls(look), cpus=(last, last), gpus=("GPU-a", "GPU-b"))
    [plain_again] = driver.run(calls(look), cpus=(last,))
    [on_part] = driver.run(calls(look), gpus=("GPU-b",), gpu_part=0.5)
    assert plain[1:] == ({CPU}, "", "1", "0", "0\n")
    assert on_gpu[1:] == ({last}, "GPU-a,GPU-b", "2", "1", "1\n")
    assert plain_again[:2] == (plain[0], {last})
    assert len({plain[0], on_gpu[0], on_part[0]}) == 3
    driver.step_until(lambda: is_gone(on_gpu[0]))  # it could have held memory on GPU-b


@pytest.mark.parametrize("pool_is_held_up", [False, True])
def test_quick_tasks_output_is_never_mixed_up(driver, monkeypatch, pool_is_held_up):
    def task(number):
        if number % 7 == 0:
            os.write(1 + number % 2, b"%d" % number)
            if pool_is_held_up and number < 700:
                time.sleep(0.001)

    def read_late(descriptor, size, read=os.read):
        time.sleep(0.003)
        return read(descriptor, size)

    if pool_is_held_up:
        monkeypatch.setattr(os, "read", read_late)
    driver.run(mapped(task, list(range(20_000))))
    driver.pool.close()
    assert list(each_output(driver.output)) == [(number, b"%d" % number) for number in range(0, 20_000, 7)]
    assert len(list(Path(driver.output).iterdir())) == 1


def test_a_fork_that_comes_out_of_its_task_does_not_go_on_to_others(driver):
    def fork():
        return os.waitpid(pid, 0)[1] if (pid := os.fork()) else "child"

    assert driver.run(calls(fork, lambda: "next")) == [0, "next"]


def test_a_task_finds_its_id_however_it_looks(driver):
    def look(_):
        getenv = ctypes.CDLL(None).getenv
        getenv.restype = ctypes.c_char_p
        return os.environ["ROTA_TASK_ID"], os.environb[b"ROTA_TASK_ID"], getenv(b"ROTA_TASK_ID")

    for first in (8, 9_998, 99_998, 12_345_678_901, 0):
        driver.next_id = first
        expected = [(str(task), b"%d" % task, b"%d" % task) for task in range(first, first + 4)]
        assert driver.run(mapped(look, [None] * 4)) == expected
