"""`scontrol show job`."""

from collections.abc import Sequence

from rota._client.client import Client
from rota._errors import InputError
from rota._executors.steps.description import write_fields, write_moment, write_span
from rota._slurm.commands.choosing import look_up_all, parse_names
from rota._slurm.commands.rows import PARTITION, Cluster, Row


def show_jobs(ids: Sequence[str]) -> None:
    if not ids:
        raise InputError("show job needs a job's id. `squeue` lists them.")
    names = parse_names(ids)
    with Client() as client:
        jobs = look_up_all(client, names)
        cluster = Cluster(client)
        for job in jobs:
            print(_described(Row(cluster, job)))


def _described(row: Row) -> str:
    job, limit = row.job, row.whole.time_limit
    in_array = {"ArrayJobId": job.array.id, "ArrayTaskId": job.array.index} if job.array else {}
    return write_fields(
        [
            {"JobId": job.id, **in_array, "JobName": job.name},
            {"UserId": job.user, "Account": job.project, "Partition": PARTITION},
            {"JobState": row.state, "Reason": row.reason, "Dependency": row.whole.dependency or "(null)"},
            {"Restarts": row.restarts, "ExitCode": row.exit_code},
            {"RunTime": write_span(row.elapsed), "TimeLimit": "UNLIMITED" if limit is None else write_span(limit)},
            {"SubmitTime": write_moment(job.submitted_at, "")},
            {"StartTime": write_moment(row.start, "Unknown"), "EndTime": write_moment(row.end, "Unknown")},
            {"NodeList": row.node_list},
            {"NumNodes": job.nodes, "NumCPUs": row.cpus},
            {"ReqTRES": f"cpu={row.cpus},node={job.nodes}" + f",gres/gpu={job.gpus}" * bool(job.gpus)},
            {"WorkDir": row.folder},
        ]
    )
