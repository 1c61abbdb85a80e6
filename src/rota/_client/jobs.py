"""The client's calls about jobs, and the secrets that they are given."""

import math
import os
import secrets
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import httpx

from rota._api import LARGEST_ID, LARGEST_PAGE, LOG_COMPLETE_HEADER
from rota._api.arrays import JobArray
from rota._api.orders import JobEdit, ProtectOrder, Remark, RequeueOrder
from rota._api.records import (
    Explanation,
    Job,
    JobPage,
    JobSummary,
    ServerInfo,
)
from rota._api.request import JobRequest, check_request
from rota._api.resubmission import KeptRequest
from rota._api.secrets import NewSecret, Secret, SecretList, check_secret_names
from rota._api.selection import JobFilter, JobIds, check_filter
from rota._client.calls import Calls, read_answer
from rota._client.connection import persist
from rota._client.environment import clean_environment, inherited_environment
from rota._errors import InputError, NotFoundError, UnreachableError
from rota._model.jobs import JobState
from rota._plain import to_plain

_WAIT_SECONDS = 30.0  # for each request that waits for news
_SUBMIT_SECONDS = 10.0  # long enough for a server to restart
_FAILOVER_SECONDS = 30.0  # and for a standby to take over


class JobCalls(Calls):
    def submit(self, request: JobRequest, *, clean_env: bool = False, key: str | None = None) -> Job:
        """Submit a job, and return it once the server has it on disk.

        It starts in the current folder, with this process's environment under `request.env`. `clean_env`
        leaves only a few basic variables of that. Submitting again with the same `key` gives the same job.
        For an array this returns the first task, whose `array.id` names the whole.
        """
        from rota._client.code import with_code  # only a submission needs git

        check_request(request)
        if key is not None and not key.isascii():
            raise InputError("The key must be ASCII.")
        inherited = request.inherited_env or (clean_environment() if clean_env else inherited_environment())
        complete = with_code(replace(self._situated(request), inherited_env=inherited), self._connection)
        headers = {"Idempotency-Key": key or secrets.token_hex(16)}
        send = partial(self._connection.request, "POST", "/jobs", body=to_plain(complete), headers=headers)
        try:
            patience = _FAILOVER_SECONDS if len(self._connection.targets()) > 1 else _SUBMIT_SECONDS
            return read_answer(Job, persist(send, time.monotonic() + patience))
        except UnreachableError as error:
            raise UnreachableError(f"{error} Check the queue before you submit this job again.") from error

    def dry_run(self, request: JobRequest) -> Explanation:
        """What `why` would say of this job if it were submitted now. Nothing is changed."""
        check_request(request)
        request = replace(request, snapshot=False, code=None)  # it has no bearing on the start
        return self._post(Explanation, "/dry-run", self._situated(request))

    def job(self, job_id: int) -> Job:
        return self._get(Job, _path_of(job_id))

    def jobs(
        self, *states: JobState | str, where: JobFilter | None = None, page_size: int = LARGEST_PAGE
    ) -> Iterator[JobSummary]:
        """The jobs in the given states, or in any, that meet a filter: newest first, fetched as they are needed."""
        query: dict[str, Any] = _query_of(where) | ({"state": list(states)} if states else {})
        for page in self._pages(JobPage, "/jobs", limit=page_size, **query):
            yield from page.jobs

    def queue(self, where: JobFilter | None = None) -> list[JobSummary]:
        """The running jobs, then the waiting ones in the order in which they will be tried."""
        by_id = {job.id: job for page in self._pages(JobPage, "/queue", **_query_of(where)) for job in page.jobs}
        return list(by_id.values())  # a job that moved between two pages is listed once

    def queue_page(self, where: JobFilter | None, limit: int) -> JobPage:
        """The front of the queue, and its length as `total`."""
        return self._get(JobPage, "/queue", limit=limit, **_query_of(where))

    def request_of(self, job_id: int) -> KeptRequest:
        """What a job was submitted with. Its variables have their names, and empty values."""
        return self._get(KeptRequest, f"{_path_of(job_id)}/request")

    def cancel_all(self, job_ids: Sequence[int]) -> list[JobSummary]:
        """Cancel jobs at one moment, so that none starts as another leaves. If one is refused, none is cancelled."""
        return list(self._post(JobPage, "/cancel", JobIds(job_ids)).jobs)

    def cancel(self, job_id: int) -> Job:
        """Cancel a job. One that runs is `stopping` until it exits or its grace period ends."""
        return self._post(Job, f"{_path_of(job_id)}/cancel")

    def hold(self, job_id: int, reason: str = "") -> Job:
        """Keep a waiting job from starting until it is released."""
        return self._post(Job, f"{_path_of(job_id)}/hold", Remark(reason))

    def release(self, job_id: int) -> Job:
        """Take a hold off a job. Only an operator may take off an operator's."""
        return self._post(Job, f"{_path_of(job_id)}/release")

    def array(self, array_id: int) -> JobArray:
        """An array, with the id and state of each task. A task is a job like any other."""
        return self._get(JobArray, _path_of(array_id, "array"))

    def cancel_array(self, array_id: int) -> JobArray:
        return self._post(JobArray, f"{_path_of(array_id, 'array')}/cancel")

    def hold_array(self, array_id: int, reason: str = "") -> JobArray:
        """Hold its waiting tasks. Those that run carry on."""
        return self._post(JobArray, f"{_path_of(array_id, 'array')}/hold", Remark(reason))

    def release_array(self, array_id: int) -> JobArray:
        return self._post(JobArray, f"{_path_of(array_id, 'array')}/release")

    def wait_array(self, array_id: int, timeout: float | None = None) -> JobArray:
        """The array, once every task has ended for good. Raises TimeoutError after `timeout` seconds."""
        deadline, array = time.monotonic() + (math.inf if timeout is None else timeout), self.array(array_id)
        while unfinished := array.unfinished:
            last = read_answer(Job, self._get_patiently(_path_of(unfinished[-1].id), {}, deadline))
            while last.ended_at is None:
                last = self._next_revision(last, deadline)
            array = read_answer(JobArray, self._get_patiently(_path_of(array_id, "array"), {}, deadline))
        return array

    def requeue(self, job_id: int, *, hold: bool = False) -> Job:
        """Have a running job checkpoint and go back to the queue now, or with `hold`, wait to be released."""
        return self._post(Job, f"{_path_of(job_id)}/requeue", RequeueOrder(hold))

    def edit(
        self,
        job_id: int,
        *,
        time_limit: float | None = None,
        no_time_limit: bool = False,
        min_runtime: float | None = None,
        priority: int | None = None,
        retries: int | None = None,
        exclude: Sequence[str] | None = None,
        gpus: int | None = None,
        nodes: int | None = None,
    ) -> Job:
        """Change a waiting job's limits. None leaves one as it is."""
        edit = JobEdit(time_limit, no_time_limit, min_runtime, priority, retries, exclude, gpus, nodes)
        return self._post(Job, f"{_path_of(job_id)}/edit", edit)

    def protect(self, job_id: int, duration: float) -> Job:
        """For operators: protect a job for its next `duration` seconds of running, whatever the cap."""
        return self._post(Job, f"{_path_of(job_id)}/protect", ProtectOrder(duration))

    def exec(
        self,
        job_id: int,
        command: Sequence[str],
        *,
        rank: int = 0,
        stdin: Iterable[bytes] = (),
        stdout: Callable[[bytes], object] | None = None,
        stderr: Callable[[bytes], object] | None = None,
    ) -> int:
        """Run a command inside a running job, and return its exit status. Its output goes to the two callbacks."""
        from rota._client.door import run_inside  # the WebSocket library is slow to load

        if not 0 <= rank <= LARGEST_ID:
            raise NotFoundError(f"Job {job_id} has no rank {rank}.")
        return run_inside(self._connection, f"{_path_of(job_id)}/door?rank={rank:d}", command, stdin, stdout, stderr)

    def why(self, job_id: int) -> Explanation:
        """Why a job waits or was stopped. For one that waits this makes a forecast, which may take seconds."""
        return self._get(Explanation, f"{_path_of(job_id)}/why")

    def watch(self, job_id: int, timeout: float | None = None) -> Iterator[Job]:
        """The job as it is now, and again whenever it changes, until it has ended for good."""
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        job = self.job(job_id)
        yield job
        while job.ended_at is None:
            seen, job = job.revision, self._next_revision(job, deadline)
            if job.revision != seen:
                yield job

    def wait(self, job_id: int, timeout: float | None = None) -> Job:
        """The job, once it has ended for good. Raises TimeoutError after `timeout` seconds."""
        *_, job = self.watch(job_id, timeout)
        return job

    def logs(self, job_id: int, *, attempt: int | None = None, rank: int = 0, follow: bool = False) -> Iterator[bytes]:
        """One rank's output, in one attempt or in each in turn. `follow` goes on until there can be no more."""
        if attempt is not None:
            yield from self._log(job_id, attempt, rank, follow)
            return
        done = 0
        for job in self.watch(job_id) if follow else [self.job(job_id)]:
            for each in job.attempts[done:]:
                yield from self._log(job_id, each.number, rank, follow)
                done += 1

    def last_lines(self, job_id: int, *, attempt: int, rank: int = 0, count: int = 15) -> list[str]:
        """The end of a rank's output, from its last 64 KiB. Of a line that was redrawn, only the last form is kept."""
        path = f"{_path_of(job_id)}/attempts/{attempt}/log"
        tail = self._connection.request("GET", path, query={"rank": rank, "tail": 1 << 16}).content
        lines = [line.rstrip("\r").rpartition("\r")[2] for line in tail.decode(errors="replace").rstrip().split("\n")]
        return lines[-count:] if count > 0 and any(lines) else []

    def secrets(self) -> list[Secret]:
        """The caller's secrets, without their values."""
        return list(self._get(SecretList, "/secrets").secrets)

    def set_secret(self, name: str, value: str) -> Secret:
        """Add a secret, or give it a new value, which jobs get from their next attempt."""
        return self._post(Secret, "/secrets", NewSecret(name, value))

    def remove_secret(self, name: str) -> None:
        """Remove a secret. That is refused while an unfinished job needs it."""
        check_secret_names([name])
        self._post(Secret, f"/secrets/{name}/remove")

    def _situated(self, request: JobRequest) -> JobRequest:
        project, usual = request.project or None, os.environ.get("ROTA_PROJECT") or None
        # Asking also fails at once if there is no server and no standby to wait for, unlike a submission.
        if not self._connection.has_answer or (usual and not project):
            patience = _FAILOVER_SECONDS if len(self._connection.targets()) > 1 else 0
            ask = partial(self._connection.request, "GET", "/server", repeatable=True)
            if len(read_answer(ServerInfo, persist(ask, time.monotonic() + patience)).projects) > 1:
                project = project or usual
        return replace(request, project=project, folder=request.folder or _current_folder())

    def _next_revision(self, job: Job, deadline: float) -> Job:
        left = deadline - time.monotonic()
        if left <= 0:
            raise TimeoutError(f"Job {job.id} is still {job.state}.")
        query = {"revision": job.revision, "wait": min(left, _WAIT_SECONDS)}
        return read_answer(Job, self._get_patiently(_path_of(job.id), query, deadline))

    def _log(self, job_id: int, attempt: int, rank: int, follow: bool) -> Iterator[bytes]:
        path, offset = f"{_path_of(job_id)}/attempts/{attempt}/log", 0
        while True:
            query = {"rank": rank, "offset": offset}
            if follow:
                response = self._get_patiently(path, {**query, "wait": _WAIT_SECONDS}, math.inf)
            else:
                response = self._connection.request("GET", path, query=query)
            if response.content:
                offset += len(response.content)
                yield response.content
            elif not follow or response.headers.get(LOG_COMPLETE_HEADER) == "true":
                return

    def _get_patiently(self, path: str, query: Mapping[str, Any], until: float) -> httpx.Response:
        return persist(partial(self._connection.request, "GET", path, query=query), until, self._on_outage)


def _query_of(wanted: JobFilter | None) -> dict[str, Any]:
    check_filter(wanted := wanted or JobFilter())
    return {part: value for part, value in to_plain(wanted).items() if value}


def _path_of(number: int, kind: str = "job") -> str:
    if not 1 <= number <= LARGEST_ID:
        raise NotFoundError(f"There is no {kind} {number}.")
    return f"/{kind}s/{number}"


def _current_folder() -> str:
    try:
        return str(Path.cwd())
    except FileNotFoundError:
        raise InputError("The current folder has been deleted, so no job can start in it.") from None
