import itertools
import os
import random
import resource
import time
from contextlib import closing

import pytest

from rota._cli.ensemble.views import show_output
from rota._ensemble.journal.file import JournalFile
from rota._ensemble.journal.report import Report
from rota.ensemble import Executor
from tests.support.programs import PATIENCE, lines, note, run, start


@pytest.fixture
def journal(tmp_path):
    return tmp_path / "journal"


@pytest.fixture
def log(tmp_path):
    return str(tmp_path / "log")


def stamped(value):
    """Its result shows whether it has run again."""
    return value, time.monotonic_ns()


def test_a_finished_program_runs_nothing_again_and_its_journal_does_not_grow(journal):
    def program():
        with Executor(2, journal=journal) as executor:
            repeats = [executor.submit(random.random) for _ in range(50)]
            dependant = executor.submit(stamped, repeats)
            maps = [list(executor.map(stamped, itertools.repeat(0, 5000))) for _ in range(2)]
            return [future.result() for future in repeats], dependant.result(), maps

    first, size = program(), journal.stat().st_size
    assert len(set(first[0])) == 50
    assert program() == first
    assert journal.stat().st_size == size


def test_tasks_are_found_by_what_they_are_and_not_by_their_order(journal, log):
    for values in (["a", "b", "c"], ["new", "c", "a", 1, 1.0, True]):
        with Executor(2, journal=journal) as executor:
            futures = [executor.submit(note, log, value) for value in values]
        assert [repr(future.result()) for future in futures] == list(map(repr, values))
    assert sorted(lines(log)) == ["1", "1.0", "True", "a", "b", "c", "new"]


def test_a_map_over_changed_items_gets_no_stale_result(journal):
    items = list(range(12_000))
    for changed in (items, [*items[:8000], -1, *items[8001:]], items[1:], items[:10_000]):
        with Executor(2, journal=journal) as executor:
            assert list(executor.map(str, changed)) == list(map(str, changed))


def test_a_map_resumes_from_any_point_without_running_a_recorded_task(journal):
    def program():
        with Executor(2, journal=journal) as executor:
            return list(executor.map(stamped, range(12_000)))

    before = program()
    for share in (0.2, 0.8, 0.5):
        os.truncate(journal, int(journal.stat().st_size * share))
        recorded = [int(label.rpartition(" ")[2]) for label, _ in Report(journal).results()]
        after = program()
        assert [value for value, _ in after] == list(range(12_000))
        assert [at for at in range(12_000) if after[at] == before[at]] == sorted(recorded)
        before = after


def test_only_a_change_to_what_a_task_does_runs_it_again(tmp_path):
    program = """
        import dataclasses, enum, time
        from random import random
        from rota.ensemble import Executor
        class Kind(enum.Enum):
            A = 1
        @dataclasses.dataclass
        class Point:
            names: set
            kind: Kind = Kind.A
        SCALE = 2
        def helper(point): return len(point.names) * SCALE
        def task(point): return Point(point.names), helper(point), time.time() + random()
        with Executor(2, journal="journal") as executor:
            for _ in range(2):
                print(*executor.submit(task, Point({"a", "b", "c", "d"})).result()[1:])
    """

    def output(source, seed):
        return run(tmp_path, source, env=os.environ | {"PYTHONHASHSEED": seed})

    first = output(program, "1")
    assert output("\n        # a comment" + program, "2") == first
    assert output(program.replace("SCALE = 2", "SCALE = 3"), "1").startswith("12 ")
    assert output(program.replace("* SCALE", "+ SCALE"), "1").startswith("6 ")


def test_a_change_in_the_users_own_module_is_seen(tmp_path):
    module = """if True:
        import functools, threading
        CONFIG, LOCK = {"scale": 2}, threading.Lock()
        def decorated(function): return functools.wraps(function)(lambda x: function(x))
        @decorated
        def scaled(x):
            with LOCK: return x * CONFIG["scale"]
    """
    program = """
        import mine
        from rota.ensemble import Executor
        with Executor(1, journal="journal") as executor:
            print(executor.submit(mine.scaled, 5).result(), executor.submit(lambda: mine.scaled(5)).result())
    """
    for source, expected in ((module, 10), (module.replace(": 2", ": 30"), 150), (module.replace("x *", "x   +"), 7)):
        (tmp_path / "mine.py").write_text(source)
        assert run(tmp_path, program) == f"{expected} {expected}\n"


def test_a_change_upstream_runs_the_dependants_again(journal, tmp_path):
    for word in ("old", "new"):
        with Executor(2, journal=journal) as executor:
            written = executor.command(f"echo {word} > a", cwd=tmp_path)
            executor.options(after=[written]).command("cat a >> b", cwd=tmp_path)
    assert lines(tmp_path / "b") == ["old", "new"]


def test_failures_stand_until_they_are_retried_and_then_only_they_run(journal, tmp_path):
    def program(**settings):
        with Executor(2, journal=journal, **settings) as executor:
            futures = [executor.command(f"echo {name} >> log; test -e {name}", cwd=tmp_path) for name in ("log", "x")]
        return [future.exception() is None for future in futures]

    assert program() == [True, False]
    (tmp_path / "x").touch()
    assert program() == [True, False]
    [(label, outcome)] = Report(journal).failures()
    assert (label, outcome.failure.status) == ("echo x >> log; test -e x", 1)
    assert program(retry_failed=True) == program() == [True, True]
    assert sorted(lines(tmp_path / "log")) == ["log", "x", "x"]
    report = Report(journal)
    assert (report.progress.succeeded, report.progress.failed, list(report.failures())) == (2, 0, [])


def test_a_task_that_did_not_fit_runs_once_there_is_room(journal):
    for workers, fits in ((1, False), (2, True)):
        with Executor(workers, journal=journal) as executor:
            assert (executor.options(cores=2).submit(abs, 1).exception() is None) == fits


def test_a_report_shows_use_while_the_run_goes_on(journal):
    with Executor(2, journal=journal) as executor:
        list(executor.map(time.sleep, [0.05] * 4))
        report = Report(journal)
    assert (report.running, report.progress.succeeded, Report(journal).running) == (True, 4, False)
    use = report.use(200)
    assert sum(sample.ended for sample in use) == 4
    assert sum(sample.busy * sample.seconds for sample in use) > 0.1


def test_output_is_shown_for_a_command_whose_file_name_is_not_utf_8(journal, capfdbinary):
    with Executor(1, journal=journal) as executor:
        executor.command(["echo", os.fsdecode(b"caf\xe9")])
    show_output(str(journal), None)
    assert capfdbinary.readouterr().out == b"echo 'caf\xe9': caf\xe9\n"


def test_a_journal_that_cannot_grow_is_a_clear_error_and_resumes(tmp_path):
    program = """
        from rota.ensemble import Executor
        with Executor(2, journal="journal") as executor:
            print(sum(map(len, executor.map(lambda n: "x" * 10_000 + str(n % 10), range(1000)))))
    """
    limited = start(tmp_path, program, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**22, 2**22)))
    assert "Cannot write the journal journal: File too large" in limited.communicate(timeout=PATIENCE)[1]
    with closing(JournalFile(tmp_path / "journal")) as file:
        assert list(file.records())
    assert run(tmp_path, program) == "10001000\n"
