"""Setting a scenario up for the driver."""

from dataclasses import replace
from hashlib import blake2b

from rota._errors import InputError
from rota._model.jobs import JobSpec, Role, Rules, Shape
from rota._model.scenario import Scenario, SimulationSettings, TraceJob
from rota._scheduler.admission import Admission
from rota._scheduler.policies import DEFAULT_POLICY
from rota._scheduler.scheduler import Scheduler
from rota._scheduler.snapshot import Snapshot
from rota._simulator.driver import Simulation, Work
from rota._simulator.opening import snapshot_of
from rota._simulator.resume import resume

_MOST_ERRORS = 10


def prepare(scenario: Scenario, policy: str = DEFAULT_POLICY) -> tuple[Simulation, list[Work]]:
    """A simulation ready to run, and its jobs in file order. Raises InputError for jobs that could never run."""
    # Simulated jobs take stop_time to stop, so that is all the grace that promises need allow for.
    stop_time = scenario.settings.stop_time
    settings = replace(scenario.cluster.policy, default_grace=stop_time, max_grace=stop_time)
    cluster = replace(scenario.cluster, policy=settings)
    admission = Admission(cluster)
    id_by_name = {job.name: number for number, job in enumerate(scenario.jobs, 1)}
    shapes: dict[tuple[object, ...], Shape] = {}
    work, errors = [], []
    for job in scenario.jobs:
        min_runtime = min(job.min_runtime, settings.max_min_runtime, job.time_limit or job.min_runtime)
        key = job.gpus, job.nodes, job.gpu_type, job.cpus, job.memory, job.pack, job.group
        try:
            admission.check_terms(job.project, min_runtime, stop_time)
            shape = shapes.get(key) or shapes.setdefault(key, admission.settle(_shape(job)))
        except InputError as error:
            errors.append(f"{scenario.jobs_file}, line {job.line}: job {job.name}: {error}")
            if len(errors) == _MOST_ERRORS:
                break
            continue
        after = (id_by_name[job.after],) if job.after else ()
        spec = JobSpec(
            id_by_name[job.name], job.project, job.user, shape, min_runtime, stop_time, job.resumable, job.priority,
            job.time_limit, after_any=after,
        )  # fmt: skip
        work.append(Work(job.name, spec, job.submit, job.duration))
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


def _shape(job: TraceJob) -> Shape:
    rules = Rules(job.group if job.pack else 0, job.pack or None)
    return Shape((Role(job.gpus, job.nodes, job.gpu_type or None, job.cpus, job.memory, rules=rules),))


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
