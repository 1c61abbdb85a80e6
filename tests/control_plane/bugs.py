"""Bugs that someone might well write, each planted by patching the product, with the promise that it must break."""

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from rota._cluster import silence
from rota._cluster.attempts import Attempt
from rota._executors.base import Ended
from rota._scheduler import restore
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import Usage
from rota._server.control import controller
from rota._server.control.controller import Controller
from rota._store import store
from rota._store.errors import StoreError
from rota._store.store import Store
from tests.control_plane import witness


class Bug(NamedTuple):
    plant: Callable
    promise: str
    likely_seed: int  # tried first, only to save time


BUGS: dict[str, Bug] = {}


def breaks(promise: str, likely_seed: int = 0):
    return lambda plant: BUGS.setdefault(plant.__name__, Bug(plant, promise, likely_seed)).plant


def _after(patch, owner, name: str, amend) -> None:
    """`amend` gets the result and the arguments, and gives the result."""
    original = getattr(owner, name)
    patch.setattr(owner, name, lambda *arguments, **options: amend(original(*arguments, **options), *arguments))


@breaks(witness.NEVER_LOST, likely_seed=3)
def a_failed_commit_is_acknowledged(patch):
    submit = Controller.submit_all

    def hopeful(self, submissions):
        job = self.store.next_job_id()
        try:
            return submit(self, submissions)
        except StoreError:
            return [job] * len(submissions)

    patch.setattr(Controller, "submit_all", hopeful)


@breaks(witness.ONE_JOB, likely_seed=1)
def a_request_key_is_not_stored(patch):
    _after(patch, controller.Intake, "admit", lambda jobs, *_: [replace(job, request_key=None) for job in jobs])


@breaks(witness.COMMIT_FIRST, likely_seed=3)
def a_stop_is_sent_before_its_commit(patch):
    step = Controller._step

    def hasty(self, *arguments, **options):
        def stop_at_once(decisions, *_):
            for stop in (each for each in decisions if isinstance(each, controller.Stop)):
                self.executor.stop(stop.job, stop.attempt)
            return decisions

        with patch.context() as inner:
            _after(inner, self._cues, "step", stop_at_once)
            step(self, *arguments, **options)

    patch.setattr(Controller, "_step", hasty)


@breaks(witness.FINISHES)
def recovery_launches_nothing_again(patch):
    patch.setattr(Controller, "_repeat_acts", lambda *_: None)


@breaks(witness.CHARGED_ONCE)
def a_restart_charges_running_attempts_twice(patch):
    def doubled(snapshot, *_):
        running = [(job.spec, job.run) for job in snapshot.jobs if job.run]
        again = [Usage(spec.project, spec.user, run.units, run.start, run.start + 1, False) for spec, run in running]
        return replace(snapshot, usage=[*snapshot.usage, *again])

    _after(patch, store, "read_snapshot", doubled)


@breaks(witness.CHARGED_ONCE, likely_seed=1)
def an_end_is_dated_when_the_server_hears_of_it(patch):
    report = Controller.report_end

    def dated(self, ended):
        report(self, replace(ended, at=self.now()) if isinstance(ended, Ended) else ended)

    patch.setattr(Controller, "report_end", dated)


@breaks(witness.ONE_ATTEMPT, likely_seed=48)
def a_silent_node_is_given_up_within_its_lease(patch):
    patch.setattr(silence, "_DRIFT", 0)


@breaks(witness.WHOLE_GANG, likely_seed=7)
def a_rank_is_released_as_soon_as_it_is_ready(patch):
    def eager(reports, attempt, *_):
        attempt._released |= any(rank.ready for rank in attempt._ranks)
        return reports

    _after(patch, Attempt, "review", eager)


@breaks(witness.PROTECTED, likely_seed=4)
def a_restart_forgets_protections(patch):
    put_back = restore._restore_run
    patch.setattr(restore, "_restore_run", lambda *a: put_back(*a[:2], replace(a[2], protected_until=a[2].start)))


@breaks(witness.KEEPS_RUNNING)
def a_new_server_takes_running_attempts_for_strays(patch):
    patch.setattr(Store, "running_ids", lambda _: [])


@breaks(witness.EXPLAINED)
def a_preemption_names_the_wrong_job(patch):
    def misnamed(decisions, *_):
        for stop in decisions:
            if isinstance(stop, controller.Stop) and hasattr(stop.reason, "for_job"):
                stop.reason = replace(stop.reason, for_job=stop.job)
        return decisions

    _after(patch, Scheduler, "step", misnamed)


@breaks(witness.NO_GPU_TWICE)
def a_restart_forgets_attempts_that_are_stopping(patch):
    def forgetful(snapshot, *_):
        return replace(snapshot, jobs=[job for job in snapshot.jobs if not (job.run and job.run.stop_reason)])

    _after(patch, store, "read_snapshot", forgetful)
