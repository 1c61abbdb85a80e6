"""From a job's records to what an executor needs to run it."""

from signal import Signals

from rota._executors.base import Launch, Rank
from rota._model.cluster import ClusterSpec
from rota._model.geometry import Geometry
from rota._model.positions import Atlas
from rota._ray.jobs import with_own_ray
from rota._server.control.batch_launches import batch_of
from rota._server.control.frozen_launches import in_its_copy
from rota._store.rows import StoredJob
from rota._store.secrets import Secrets
from rota._store.store import Store


def launch_of(job: StoredJob, store: Store, cluster: ClusterSpec, atlas: Atlas) -> Launch:
    """The job's latest attempt, with its members as they are now."""
    attempt, environment = store.attempts(job.spec.id)[-1], store.environment(job.spec.first_id)
    program, shape = job.program, job.spec.shape
    secrets = Secrets(store, job.spec.user).values(program.secrets)
    task = job.spec.array
    of_array = {"ROTA_ARRAY_ID": str(task.id), "ROTA_ARRAY_INDEX": str(task.index)} if task else {}
    ranks = []
    for rank, position in enumerate(atlas.positions(shape, attempt.members)):
        member = attempt.members[rank]
        role, own = shape.roles[member.role], program.roles[member.role]
        ranks.append(
            Rank(
                member,
                own.command,
                cpus=role.cpus if own.limit_cpus else 0,
                memory=role.memory,
                variables={**environment.explicit, **environment.by_role.get(role.name, {}), **secrets, **of_array},
                position=position,
                restarts=attempt.restarts(rank),
                geometry=_geometry(cluster, member.node) if member.spot else None,
            )
        )
    launch = Launch(
        job=job.spec.id,
        attempt=attempt.number,
        ranks=tuple(ranks),
        folder=program.folder,
        environment=environment.inherited,
        stop_signal=Signals[program.stop_signal],
        grace=job.spec.grace,
        protected_until=attempt.protected_until,
        restart_member=job.spec.restart_member,
        resumable=job.spec.resumable,
        account=program.account,
        image=program.image,
        ray=program.ray,
        batch=batch_of(job, cluster.name, attempt.started_at),
        terminal=program.terminal,
        detached_limit=program.detached_limit,
        stall_timeout=program.stall_timeout,
        checkpoint_file=program.checkpoint_file,
        code=program.code,
        waited=attempt.number > 1 or attempt.started_at > job.submitted_at,
        secrets=program.secrets,
        settings=cluster.jobs,
        containers=cluster.containers,
    )
    launch = in_its_copy(launch)
    return with_own_ray(launch, {node.name: node.labels for node in cluster.nodes}) if program.ray else launch


def _geometry(cluster: ClusterSpec, name: str) -> Geometry | None:
    return next((node.geometry for node in cluster.nodes if node.name == name), None)
