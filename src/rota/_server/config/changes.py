"""Checks a new cluster file against the running server and its jobs, and puts it in force."""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import PurePosixPath

from rota._api.config import Config, ConfigChange, ConfigRequest, Difference
from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._model.reasons import ProjectGone
from rota._model.units import listed, listed_jobs
from rota._scheduler.admission import Admission
from rota._scheduler.decisions import JobMoved, PromiseVoided
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import JobRecord, Snapshot
from rota._server.budgets.history import file_change
from rota._server.config.differences import differences
from rota._server.config.setup import Setup
from rota._server.control.controller import Controller


@dataclass(frozen=True, slots=True)
class ConfigChanges:
    controller: Controller
    by: str = ""  # for the history of budgets

    def current(self) -> Config:
        self.controller.scheduler_to_read()  # which settles a change whose commit was in doubt
        settings = self.controller.setup.settings
        return Config(settings.cluster or {}, settings.config)

    def check(self, request: ConfigRequest) -> ConfigChange:
        """Raises InputError just as applying would. Nothing is changed."""
        return self._examine(request)[1]

    def apply(self, request: ConfigRequest) -> ConfigChange:
        setup, change = self._examine(request)
        if change.differences:
            controller = self.controller
            news = file_change(controller.store, controller.setup, setup, controller.now(), self.by)
            controller.change_setup(setup.superseding(controller.setup), news)
        return replace(change, applied=bool(change.differences))

    def _examine(self, request: ConfigRequest) -> tuple[Setup, ConfigChange]:
        scheduler = self.controller.scheduler()
        earlier, snapshot = self.controller.setup, scheduler.snapshot()
        if not (PurePosixPath(request.file).is_absolute() and request.file.isprintable()):
            raise InputError("The cluster file must be named by an absolute path, on one line.")
        written = cluster_from_dict(request.cluster, nodes_optional=not earlier.settings.emulated)
        setup = earlier.with_file(cluster_to_dict(written), request.file)
        if stranded := setup.stranded(earlier, snapshot):
            jobs = listed_jobs(sorted({job for jobs in stranded.values() for job in jobs}))
            raise InputError(
                f"The change takes away nodes or GPUs that are in use by {jobs}: {listed(list(stranded))}. "
                "Empty those nodes first, with `rota node drain`."
            )
        projects = setup.cluster.project_shares().keys()
        losing = earlier.cluster.project_shares().keys() - projects
        if orphans := [job.spec for job in snapshot.jobs if job.run and job.spec.project in losing]:
            raise InputError(
                f"The change removes {listed(sorted({job.project for job in orphans}))} from the projects, under "
                f"{listed_jobs([job.id for job in orphans])}, still running. Cancel that, or wait for it."
            )
        effects = tuple(_effects(setup, snapshot, scheduler, self.controller.now()))
        sides = [(each.settings.fingerprint, each.config, each.overrides) for each in (earlier, setup)]
        change_id = hashlib.sha256(ascii([sides, effects]).encode()).hexdigest()[:16]
        if request.expected not in (None, change_id):
            raise InputError(
                "The configuration, or the jobs affected, have changed since the check. "
                "Nothing was applied: look at the difference again."
            )
        return setup, ConfigChange(change_id, tuple(_differences(earlier, setup)), effects)


def _differences(old: Setup, new: Setup) -> Iterator[Difference]:
    found = differences(old.cluster, new.cluster)
    yield from found
    set_aside = new.merged_with(old).set_aside
    yield from (Difference("budgets", f"{text} `rota budget apply` can overrule that.") for text in set_aside)
    if not (found or set_aside) and old.settings.cluster != new.settings.cluster:
        yield Difference("file", "It is written differently, and describes the same cluster as things stand.")
    if old.config != new.config:
        moved = f" The operator's commands will start in {new.working_folder}." * (
            old.working_folder != new.working_folder
        )
        yield Difference("file", f"{new.config} takes the place of {old.config or 'the defaults'}.{moved}")


def _effects(setup: Setup, snapshot: Snapshot, present: Scheduler, now: float) -> Iterator[str]:
    """From a trial scheduler, whose decisions are thrown away."""
    trial = Scheduler(setup.cluster, now, snapshot)
    trial.awaited = ("",)  # so that it makes only the decisions which the change forces
    decisions = trial.step(now)
    ended = {each.job: each.reason for each in decisions if isinstance(each, JobMoved) and each.state.final}
    if failing := [job for job, reason in ended.items() if isinstance(reason, ProjectGone)]:
        yield f"Will fail, as the project is gone: {listed_jobs(failing)}."
    if dependents := [job for job in ended if job not in failing]:
        yield f"Will be cancelled, for waiting on one that fails: {listed_jobs(dependents)}."
    if voided := [each.job for each in decisions if isinstance(each, PromiseVoided) and each.job not in ended]:
        yield f"Will lose a promised start: {listed_jobs(voided)}."
    left = [job for job in snapshot.jobs if job.spec.id not in ended]
    if unfit := [job.spec.id for job in _newly_unfit(left, present.admission, trial.admission) if not job.run]:
        yield f"Will wait until the cluster can hold such a job again: {listed_jobs(unfit)}."
    if unfit := [job.spec.id for job in _newly_unfit(left, present.admission, trial.admission) if job.run]:
        yield f"Will run on, but could not start again once stopped: {listed_jobs(unfit)}."
    was, will_be = present.cluster.project_shares(), setup.cluster.project_shares()
    specs = [job.spec for job in left if job.spec.funded and not job.run]
    if starved := [job.id for job in specs if was.get(job.project) and not will_be.get(job.project)]:
        yield f"Will go behind all other funded jobs, as the project has no share: {listed_jobs(starved)}."
    policy, before = setup.cluster.policy, present.cluster.policy
    beyond = [
        spec.id
        for spec in (job.spec for job in left)
        if policy.max_min_runtime < spec.min_runtime <= before.max_min_runtime
        or policy.max_grace < spec.grace <= before.max_grace
    ]
    if beyond:
        yield f"Will keep a minimum runtime or grace period above the new limit: {listed_jobs(beyond)}."


def _newly_unfit(jobs: list[JobRecord], before: Admission, after: Admission) -> list[JobRecord]:
    shapes = {shape for shape in {job.spec.shape for job in jobs} if not after.fits(shape) and before.fits(shape)}
    return [job for job in jobs if job.spec.shape in shapes]
