"""Takes the requests that submit jobs: who may submit what, then one commit for all that came together."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from rota._api import records
from rota._api.request import JobRequest
from rota._api.users import AuditEntry
from rota._model.units import counted
from rota._server.control.controller import Controller
from rota._server.control.groups import Groups
from rota._server.control.loop import ControlLoop
from rota._server.control.results import result_or_error
from rota._server.jobs.ceilings import JobCeilings
from rota._server.jobs.reports import Reports
from rota._server.jobs.submissions import Submission, can_share_a_step
from rota._server.users.people import Bearer, People
from rota._server.web.audit import Change
from rota._store.rows import NewJob


@dataclass(slots=True)
class _Ask:
    request: JobRequest
    caller: Bearer
    key: str | None
    change: Change
    made_a_job: bool = False  # and did not repeat an earlier request

    def audit_entry(self, job: NewJob) -> AuditEntry:
        self.made_a_job = True
        self.describe(job.spec.id, job.name, job.spec.project, job.spec.shape.gpus)
        return self.change.as_done()

    def describe(self, job_id: int, name: str, project: str, gpus: int) -> None:
        self.change.describe(f"job {job_id}", f"{name}, project {project}, {counted(gpus, 'GPU')}")


class JobDesk:
    def __init__(self, control: ControlLoop, people: People) -> None:
        self._control = control
        self._people = people
        self._ceilings = JobCeilings()
        self._groups = Groups(control, self._submit_all)

    async def submit(self, request: JobRequest, caller: Bearer, key: str | None, change: Change) -> records.Job:
        """The entry of `change` is committed with the job."""
        ask = _Ask(request, caller, key, change)
        if can_share_a_step(request):
            job = await self._groups.call(ask)
        else:
            (result,) = await self._control.call(partial(self._submit_all, asks=[ask]))
            if isinstance(result, Exception):
                raise result
            job = result
        ask.describe(job.id, job.name, job.project, job.gpus)
        return job

    def _submit_all(self, controller: Controller, asks: Sequence[_Ask]) -> list[records.Job | Exception]:
        checked = [result_or_error(partial(self._check, controller), ask) for ask in asks]
        submitted = iter(controller.submit_all([each for each in checked if isinstance(each, Submission)]))
        results = [next(submitted) if isinstance(each, Submission) else each for each in checked]
        for ask in asks:
            if ask.made_a_job:
                ask.change.note_committed()
        reports = Reports(controller, endings_can_wait=True)
        with controller.store.at_one_moment():
            jobs = controller.store.jobs_by_id([each for each in results if isinstance(each, int)])

            def answer(job_id: int) -> records.Job:
                return reports.job(job_id, jobs.get(job_id))

            return [each if isinstance(each, Exception) else result_or_error(answer, each) for each in results]

    def _check(self, controller: Controller, ask: _Ask) -> Submission:
        projects = controller.setup.cluster.project_shares()
        request, submitter = self._people.submission(ask.caller.name, ask.request, projects)
        self._ceilings.check(controller, ask.caller.user, ask.request, ask.key)
        return Submission(request, submitter, ask.key, ask.audit_entry)
