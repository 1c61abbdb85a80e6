"""What a long-lived server holds, counted in the objects that can be reached from it."""

import gc
from types import FunctionType, ModuleType

from rota._model.units import DAY
from rota._scheduler import admission, forms, planner, usage
from rota._scheduler.events import Exit
from rota._store.store import Store
from tests.support.control import Control, PaperExecutor
from tests.support.runs import Runs, bash


def reachable_from(root, *apart) -> int:
    """References count, so that a list of small numbers does."""
    seen, waiting, count = set(), [root], 0
    while waiting:
        each = waiting.pop()
        count += 1
        if id(each) not in seen and not isinstance(each, (type, ModuleType, FunctionType, *apart)):
            seen.add(id(each))
            waiting += gc.get_referents(each)
    return count


def test_the_controller_and_scheduler_forget_finished_jobs(tmp_path, monkeypatch):
    monkeypatch.setattr(usage, "MOST_APART", 6)
    monkeypatch.setattr(usage, "_SUMMED_AT_ONCE", 1)
    monkeypatch.setattr(planner, "_MOST_STALE_LIMITS", 0)
    control = Control(tmp_path)
    control.start()

    def held_after(rounds):
        for _ in range(rounds):
            first = control.submit(gpus=8, time_limit=DAY, retries=1)
            second = control.submit(gpus=1, min_runtime=60, after=[first], project="b")
            control.cancel(control.submit(gpus=1, after=[second]))
            control.end(first, Exit.FAILURE, 1)
            for job in (first, second):
                control.pass_time(11)
                control.end(job)
        control.controller.take_changed_jobs()
        return reachable_from(control.controller, Store, PaperExecutor)

    early, late = held_after(8), held_after(24)
    control.store.close()
    assert late - early < 24


def test_the_shapes_of_finished_jobs_are_forgotten_and_those_of_waiting_ones_are_not(control, monkeypatch):
    monkeypatch.setattr(forms, "_MOST_SPARE", 0)
    monkeypatch.setattr(admission, "_MOST_SETTLED", 1)
    control.start()
    running, waiting = control.submit(gpus=8), control.submit(gpus=8)
    why = control.job(waiting).reason.kind

    def held_after(sizes):
        for memory in sizes:
            control.cancel(control.submit(memory=memory << 20, hold=True))
        control.controller.take_changed_jobs()
        return reachable_from(control.controller, Store, PaperExecutor)

    early, late = held_after(range(1, 9)), held_after(range(9, 49))
    assert late - early < 10 * 40  # a form has some 60 references
    assert control.job(waiting).reason.kind == why
    control.end(running)
    assert control.job(waiting).state == "running"


def test_the_executor_forgets_finished_runs(tmp_path):
    with Runs(tmp_path) as runs:

        def held_after(jobs):
            for job in [runs.launch(bash("true")) for _ in range(jobs)]:
                runs.wait(job)
            runs.executor.recover([])  # returns once the watcher is idle
            return reachable_from(runs.executor, Runs)

        early, late = held_after(2), held_after(12)
    assert late - early < 12
