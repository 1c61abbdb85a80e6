"""What is kept of a batch script's job, and what the server alone can tell each of its attempts."""

import secrets
from dataclasses import replace

from rota._api.batch import Batch
from rota._api.request import JobRequest
from rota._executors.batch import KEY_VARIABLE, SCRIPT_VARIABLE
from rota._executors.steps.plan import latest_sigterm, slurm_variables
from rota._model.reasons import Cancelled
from rota._store.rows import StoredJob


def script_and_key(request: JobRequest) -> dict[str, str]:
    """Variables to record with the job. By the key its nodes know each other, and it opens nothing else."""
    return {SCRIPT_VARIABLE: request.batch.script, KEY_VARIABLE: secrets.token_hex(32)} if request.batch else {}


def without_script(request: JobRequest) -> Batch | None:
    return request.batch and replace(request.batch, script="")


def batch_of(job: StoredJob, cluster_name: str, started_at: float) -> Batch | None:
    if (batch := job.program.batch) is None:
        return None
    spec = job.spec
    values = {
        "CLUSTER_NAME": cluster_name,
        "JOB_NAME": job.name,
        "JOB_ACCOUNT": spec.project,
        "JOB_USER": spec.user,
        "JOB_START_TIME": int(started_at),
        "JOB_END_TIME": spec.time_limit and int(started_at + spec.time_limit),
        "ARRAY_JOB_ID": spec.array and spec.array.id,
        "ARRAY_TASK_ID": spec.array and spec.array.index,
    }
    return replace(batch, variables={**batch.variables, **slurm_variables(values)})


def is_cancelled_script(job: StoredJob) -> bool:
    """It must not get its --signal, on which many scripts submit themselves again."""
    return job.program.batch is not None and (job.reason or {}).get("kind") == Cancelled.kind


def sigterm_after(job: StoredJob) -> float | None:
    """How long a script that is told to stop has from its --signal. None if it asked for none."""
    batch = job.program.batch
    return None if batch is None or batch.warning is None else min(batch.warning, latest_sigterm(job.spec.grace))
