"""Submissions that are to be committed in one step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from rota._api.request import JobRequest, check_request
from rota._api.users import AuditEntry
from rota._errors import InputError
from rota._server.jobs.intake import Caller, Intake, digest
from rota._store.rows import NewJob, StoredJob


@dataclass(frozen=True, slots=True)
class Submission:
    request: JobRequest
    caller: Caller
    key: str | None = None
    audit_entry: Callable[[NewJob], AuditEntry] | None = None  # for the job that it makes, if it makes one

    @property
    def waits_for_others(self) -> bool:
        return bool(self.request.after or self.request.after_any or self.request.dependency)


def can_share_a_step(request: JobRequest) -> bool:
    """A `singleton` must find earlier jobs in the store, and nobody else should wait or pay for an array."""
    return request.dependency is None and request.array is None


class NewJobs:
    """Gathers the jobs that submissions make. It only reads the store."""

    def __init__(self, intake: Intake, submissions: Sequence[Submission]) -> None:
        self.jobs: list[NewJob] = []
        self._intake = intake
        self._next_id = intake.store.next_job_id()
        self._by_key: dict[tuple[str, str | None], NewJob] = {}
        # Repeats are rare, so one query clears most groups.
        keys = {each.key for each in submissions if each.key is not None}
        self._may_repeat = intake.store.any_requested_as({each.caller.name for each in submissions}, keys)

    def add(self, submission: Submission) -> int:
        """The id of its job, or of its array's first task. A request repeated with the same key gets the same."""
        request, caller, key = submission.request, submission.caller, submission.key
        check_request(request)
        if key is not None and (earlier := self._requested_as(caller.name, key)):
            if earlier.request_digest != digest(request):
                raise InputError(f"That idempotency key made job {earlier.spec.id}, from a different request.")
            return earlier.spec.id
        first, *rest = self._intake.admit(request, caller, key, self._next_id)
        if submission.audit_entry:
            first = replace(first, audit_entry=submission.audit_entry(first))
        self.jobs += [first, *rest]
        self._by_key[caller.name, key], self._next_id = first, self.jobs[-1].spec.id + 1
        return first.spec.id

    def _requested_as(self, user: str, key: str) -> NewJob | StoredJob | None:
        if job := self._by_key.get((user, key)):
            return job
        return self._intake.store.job_requested_as(user, key) if self._may_repeat else None
