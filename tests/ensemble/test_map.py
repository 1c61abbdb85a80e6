import itertools
import operator
import queue
import threading

import pytest

from rota.ensemble import Executor, TaskError
from tests.support.programs import PATIENCE, hold, lines, note


@pytest.fixture(scope="module")
def executor(tmp_path_factory):
    with Executor(workers=2, journal=tmp_path_factory.mktemp("shared") / "journal") as executor:
        yield executor


def test_results_come_in_order(executor):
    assert list(executor.map(operator.neg, range(100_000))) == list(range(0, -100_000, -1))
    assert list(executor.map(lambda a, b: a * b, "abc", itertools.count(1))) == ["a", "bb", "ccc"]
    assert list(executor.map(len, [(1, 2), "abc", [], {1: 2}])) == [2, 3, 0, 1]
    assert list(executor.map(abs, [])) == []


def test_an_endless_iterator_is_read_only_a_little_ahead_and_does_not_hold_up_shutdown():
    numbers = itertools.count()
    with Executor(2) as executor:
        results = executor.map(operator.neg, numbers)
        assert list(itertools.islice(results, 10)) == list(range(0, -10, -1))
    assert next(numbers) < 2000
    with pytest.raises(RuntimeError, match="shut down before"):
        list(results)


def test_no_result_waits_for_the_next_item(executor):
    feedback = queue.Queue()
    results = executor.map(abs, iter(feedback.get, None), timeout=PATIENCE)
    for number in range(30):
        feedback.put(-number)
        assert next(results) == number
    feedback.put(None)
    assert list(results) == []


def test_an_item_that_the_iterator_changes_is_seen_as_it_was(executor):
    def reusing():
        buffer = [0]
        for buffer[0] in range(2000):
            yield buffer

    assert list(executor.map(sum, reusing())) == list(range(2000))


def test_an_error_comes_after_the_results_before_it(executor):
    def breaking():
        yield -1
        raise LookupError

    for items, error in [([-1, "a", 2], TypeError), (breaking(), LookupError), ([-1, threading.Lock()], TaskError)]:
        results = executor.map(abs, items)
        assert next(results) == 1
        with pytest.raises(error):
            next(results)


def test_the_timeout_is_kept(executor, tmp_path):
    with pytest.raises(TimeoutError):
        next(executor.map(hold, [tmp_path], timeout=0.05))
    (tmp_path / "go").touch()


def test_futures_can_be_mapped_over(executor):
    assert list(executor.map(str, [executor.submit(abs, -n) for n in range(3)])) == ["0", "1", "2"]


def test_shutdown_finishes_the_maps_that_nobody_has_read(tmp_path):
    log = str(tmp_path / "log")
    with Executor(2) as executor:
        executor.map(note, itertools.repeat(log), range(1500))
        kept = executor.map(abs, (number for number in range(40_000)))
    assert len(lines(log)) == 1500
    assert list(kept) == list(range(40_000))
