import asyncio
import concurrent.futures as cf
import operator
import os
import threading
import time

import pytest

from rota import InputError
from rota._ensemble.futures import Gate, TaskFuture
from rota.ensemble import DependencyError, Executor, TaskError
from tests.support.programs import PATIENCE, descendants, hold, is_alive, lines, note, run, until


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    with Executor(workers=2, journal=tmp_path_factory.mktemp("shared") / "journal") as executor:
        yield executor


def test_futures_work_with_the_standard_library(executor):
    assert isinstance(executor, cf.Executor)
    futures = [executor.submit(pow, number, exp=2) for number in range(300)]
    heard = []
    futures[0].add_done_callback(heard.append)
    assert sorted(future.result() for future in cf.as_completed(futures)) == [number**2 for number in range(300)]
    assert not cf.wait(futures).not_done
    assert until(lambda: heard) == futures[:1]

    async def awaited():
        return await asyncio.get_running_loop().run_in_executor(executor, abs, -3)

    assert asyncio.run(awaited()) == 3


def test_a_future_has_all_that_a_standard_one_has():
    assert set(vars(cf.Future())) <= set(vars(TaskFuture(Gate(lambda: None))))


def test_waiting_for_a_result_can_time_out(executor, tmp_path):
    future = executor.submit(hold, tmp_path)
    with pytest.raises(TimeoutError):
        future.result(0.01)
    (tmp_path / "go").touch()
    assert future.result(PATIENCE) == "go"


@pytest.mark.parametrize("shape", [{}, {"depth": 1}])
def test_a_queued_task_can_be_cancelled_and_a_running_one_cannot(tmp_path, shape):
    with Executor(1, **shape) as executor:
        running = executor.submit(hold, tmp_path)
        queued = [executor.submit(note, str(tmp_path / "log"), number) for number in range(20)]
        until((tmp_path / "started").exists)
        assert (running.running(), running.cancel(), queued[15].cancel()) == (True, False, True)
        assert cf.wait([queued[15]], 0).done
        (tmp_path / "go").touch()
    assert sorted(map(int, lines(tmp_path / "log"))) == [number for number in range(20) if number != 15]


def test_shutdown_can_cancel_what_has_not_started_and_leaves_no_process(tmp_path):
    before = descendants(os.getpid())
    executor = Executor(1)
    futures = [executor.submit(hold, tmp_path) for _ in range(600)]
    until((tmp_path / "started").exists)
    workers = descendants(os.getpid()).keys() - before
    executor.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="after shutdown"):
        executor.submit(abs, 1)
    (tmp_path / "go").touch()
    executor.shutdown()
    assert futures[0].result() == "go"
    assert all(future.cancelled() for future in futures[5:])
    assert workers and not any(map(is_alive, workers))


def test_a_callback_can_add_tasks(executor):
    last = cf.Future()

    def go_on(future):
        if future.result() == 20:
            last.set_result(20)
        else:
            executor.submit(operator.add, future.result(), 1).add_done_callback(go_on)

    executor.submit(abs, 0).add_done_callback(go_on)
    assert last.result(PATIENCE) == 20


def test_futures_anywhere_in_the_arguments_become_their_results(executor):
    foreign = cf.Future()
    two, three = executor.submit(abs, -2), executor.submit(abs, -3)
    total = executor.submit(lambda parts, by: sum(parts) * by["factor"], [two, three, two], by={"factor": foreign})
    foreign.set_result(10)
    assert total.result(PATIENCE) == 70


def test_a_failure_runs_down_a_long_chain_with_its_cause(executor):
    head = future = cf.Future()
    for _ in range(1200):
        future = executor.submit(abs, future)
    head.set_exception(ZeroDivisionError("division by zero"))
    with pytest.raises(DependencyError, match="depends on failed: ZeroDivisionError") as raised:
        future.result(PATIENCE)
    assert raised.value.__cause__ is head.exception()


def test_a_command_waits_for_another_and_its_arguments_stay_whole(executor, tmp_path):
    first = executor.command("sleep 0.05; echo $WORD > a", cwd=tmp_path, env={"WORD": "hello"})
    executor.options(after=[first]).command(["cp", tmp_path / "a", tmp_path / "b c;d"]).result(PATIENCE)
    assert (tmp_path / "b c;d").read_text() == "hello\n"
    error = executor.command("echo oh no; exit 3").exception(PATIENCE)
    assert (error.status, error.output) == (3, "oh no\n")


def test_a_bad_task_fails_alone(executor):
    bad = [
        executor.submit(id, threading.Lock()),
        executor.submit(threading.Lock),
        executor.submit(os._exit, 1),
        executor.options(time_limit=0.05).submit(time.sleep, 60),
        executor.options(cores=3).submit(abs, 1),
    ]
    good = executor.submit(abs, -1)
    causes = [future.exception(PATIENCE).cause for future in bad]
    assert causes == ["unpicklable", "unpicklable", "crashed", "timed out", "not started"]
    assert all(isinstance(future.exception(), TaskError) for future in bad)
    assert good.result(PATIENCE) == 1


def test_a_task_sees_its_arguments_and_closure_as_they_were_at_submit(executor):
    numbers, futures = [], []
    for scale in range(50):
        numbers.append(1)
        futures += [executor.submit(sum, numbers), executor.submit(lambda: scale + len(numbers))]  # noqa: B023
        futures.append(executor.submit(lambda: scale))  # noqa: B023
    assert [future.result(PATIENCE) for future in futures] == [v for n in range(50) for v in (n + 1, 2 * n + 1, n)]


def test_a_program_needs_no_main_guard_or_shutdown(tmp_path):
    program = """
        from rota.ensemble import Executor
        print("once")
        scale = 2
        def scaled(x): return x * scale
        executor = Executor(2)
        first = executor.submit(scaled, 1)
        scale = 3
        print(first.result(), executor.submit(scaled, 1).result())
        executor.submit(lambda: open("late", "w").close())
    """
    assert run(tmp_path, program) == "once\n2 3\n"
    assert (tmp_path / "late").exists()


@pytest.mark.parametrize("wrong", [{"cores": 0}, {"gpus": 1.5}, {"time_limit": "1h"}, {"retries": -1}, {"after": [1]}])
def test_wrong_options_are_refused_by_name(executor, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        executor.options(**wrong)


def test_a_lone_future_or_program_is_refused_where_a_list_belongs(executor, tmp_path):
    with pytest.raises(InputError, match="list of futures"):
        executor.options(after=executor.submit(int))
    for program in (tmp_path / "script", b"ls"):
        with pytest.raises(InputError, match="list of arguments"):
            executor.command(program)


@pytest.mark.parametrize("wrong", [{"workers": 0}, {"order": "best"}, {"fan_out": 1}])
def test_wrong_settings_are_refused_and_leave_no_journal(tmp_path, wrong):
    with pytest.raises(InputError, match=next(iter(wrong))):
        Executor(journal=tmp_path / "journal", **wrong)
    assert not list(tmp_path.iterdir())
