"""Setting a scenario up for the driver."""

from dataclasses import replace
from hashlib import blake2b
from operator import attrgetter

from rota._errors import InputError
from rota._files.roles import split_levels
from rota._model.cluster import ClusterSpec
from rota._model.jobs import JobSpec, Role, Shape
from rota._model.placement import Placement, shape_of, shape_of_roles
from rota._model.scenario import Scenario, SimulationSettings, TraceJob
from rota._model.slices import Slicing
from rota._scheduler.admission import Admission
from rota._scheduler.policies import DEFAULT_POLICY
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import Snapshot
from rota._simulator.driver import Simulation, Work
from rota._simulator.opening import snapshot_of
from rota._simulator.resume import resume
from rota._simulator.slowdown import Domains

_MOST_ERRORS = 10
_shape_columns = attrgetter(
    *("gpus", "nodes", "gpu_type", "cpus", "memory", "roles"),
    *("pack", "group", "prefer_pack", "spread", "prefer_spread", "spares"),
    *("slices", "gpu_memory", "slice_times"),
)


def prepare(scenario: Scenario, policy: str = DEFAULT_POLICY) -> tuple[Simulation, list[Work]]:
    """A simulation ready to run, and its jobs in file order. Raises InputError for jobs that could never run."""
    # Simulated jobs take stop_time to stop, so that is all the grace that promises need allow for.
    stop_time = scenario.settings.stop_time
    settings = replace(scenario.cluster.policy, default_grace=stop_time, max_grace=stop_time)
    cluster = replace(scenario.cluster, policy=settings)
    admission = Admission(cluster)
    id_by_name = {job.name: number for number, job in enumerate(scenario.jobs, 1)}
    shapes: dict[tuple[object, ...], Shape] = {}
    domains = Domains(cluster, scenario.settings.traffic_across or {})
    work, errors = [], []
    for job in scenario.jobs:
        min_runtime = min(job.min_runtime, settings.max_min_runtime, job.time_limit or job.min_runtime)
        key = _shape_columns(job)
        try:
            admission.check_terms(job.project, min_runtime, stop_time)
            shape = shapes.get(key) or shapes.setdefault(key, admission.settle(_shape(job, cluster)))
            spec = JobSpec(
                id_by_name[job.name], job.project, job.user, shape, min_runtime, stop_time, job.resumable, job.priority,
                job.time_limit, (), (id_by_name[job.after],) if job.after else (), job.prefer_wait, job.restart_member,
            )  # fmt: skip
            if job.prefer_wait or job.spares or job.roles or job.slice_times:  # the rest need only the checks above
                spec = admission.admit(spec)
        except InputError as error:
            errors.append(f"{scenario.jobs_file}, line {job.line}: job {job.name}: {error}")
            if len(errors) == _MOST_ERRORS:
                break
            continue
        traffic = domains.traffic(spec.shape, job.communication, job.group) if job.communication else None
        work.append(Work(job.name, spec, job.submit, job.duration, traffic))
    if errors:
        raise InputError("\n".join(errors))
    _choose_checkpointing(work, scenario.settings)
    in_order = _in_order(work)
    snapshot = snapshot_of(scenario.opening, cluster, work) if scenario.opening else Snapshot()
    under_way = {job.spec.id: work[job.spec.id - 1] for job in snapshot.jobs}
    arrivals = [item for item in in_order if item.spec.id not in under_way]
    simulation = Simulation(Scheduler(cluster, 0.0, snapshot, policy), scenario.settings, arrivals, scenario.faults)
    resume(simulation, snapshot, under_way)
    return simulation, work


def _shape(job: TraceJob, cluster: ClusterSpec) -> Shape:
    placement = Placement(
        pack=split_levels(job.pack),
        group=job.group if job.has_rule else 0,
        prefer_pack=split_levels(job.prefer_pack),
        spread=job.spread,
        prefer_spread=job.prefer_spread,
        spares=job.spares,
    )
    if job.roles:
        return shape_of_roles(job.roles, placement, cluster)
    slicing = Slicing(job.slices, job.gpu_memory, job.slice_times) if job.sliced else None
    role = Role(job.gpus, job.nodes, job.gpu_type or None, job.cpus, job.memory, slicing=slicing)
    return shape_of(role, placement, cluster)


def _choose_checkpointing(work: list[Work], settings: SimulationSettings) -> None:
    """By a hash of each id, from opposite ends, so that raising either fraction only adds jobs to it."""
    periodic, never = settings.periodic_checkpoints, settings.no_checkpoints
    if round(periodic + never, 9) > 1:
        raise InputError(
            f"simulation.periodic_checkpoints ({periodic:.0%}) and simulation.no_checkpoints ({never:.0%}) "
            "add up to more than all the jobs."
        )
    if periodic or never:
        for item in work:
            draw = int.from_bytes(blake2b(item.name.encode(), digest_size=4).digest()) / 2**32
            item.saves_periodically = draw >= never
            item.saves_on_signal = never <= draw < 1 - periodic


def _in_order(work: list[Work]) -> list[Work]:
    """By submission, with each job put off until the one it waits for is known to the scheduler."""
    depths: dict[int, int] = {}
    for item in work:
        chain = []
        while item.spec.id not in depths:
            chain.append(item)
            if not item.spec.after_any:
                break
            item = work[item.spec.after_any[0] - 1]
        for link in reversed(chain):
            depths[link.spec.id] = 0
            for before in link.spec.after_any:
                link.submit = max(link.submit, work[before - 1].submit)
                depths[link.spec.id] = depths[before] + 1
    return sorted(work, key=lambda item: (item.submit, depths[item.spec.id]))
