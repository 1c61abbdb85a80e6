"""Jobs that write down what really happened to them, and a judge who holds the server's account to that."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

import rota
from rota._api.records import Attempt
from rota._executors.folders import AttemptFolder
from tests.support.live import Live

# Whatever the job starts inherits its locks, so a GPU that is given out before the last process has gone is a clash.
SCRIPT = r"""
name=$1 seconds=$2 status=$3 manner=$4
say() { echo "$name $ROTA_JOB_ID $ROTA_ATTEMPT $ROTA_NODE_RANK $EPOCHREALTIME $*" >> testimony; }
hold() { exec {lock}>"locks/$1"; flock -n $lock || (($? > 128)) || say clash "$1"; }
if [ $manner = stubborn ]; then trap 'say signalled; exec sleep 600' TERM; else trap 'say signalled; exit 0' TERM; fi
say began "$ROTA_NODE $CUDA_VISIBLE_DEVICES"
for gpu in ${CUDA_VISIBLE_DEVICES//,/ }; do hold "$ROTA_NODE.$gpu"; done
hold "$name.$ROTA_ATTEMPT.$ROTA_NODE_RANK"
for other in locks/$name.*; do
    [[ $other == locks/$name.$ROTA_ATTEMPT.* ]] || flock -sn $other true || (($? > 128)) || say clash $other
done
[ $manner = daemon ] && (trap '' TERM; setsid sleep 600 &)
((ROTA_ATTEMPT > 2)) || { sleep $seconds & wait; }
say finished
exit $((ROTA_NODE_RANK ? 0 : status))
"""
_TICK = 0.002  # the server keeps times to the millisecond


@dataclass(eq=False)
class Order:
    """What a client asked for, and what it was told."""

    name: str
    project: str
    nodes: int
    gpus: int
    min_runtime: float
    seconds: float
    status: int  # of rank 0
    resumable: bool
    manner: str  # polite; stubborn, if it outstays its signal; daemon, if it leaves one behind
    acknowledged: list[int] = field(default_factory=list)  # the id in each answer
    cancelled_at: float = math.inf  # when that was first asked for

    @property
    def id(self) -> int:
        return self.acknowledged[0]


@dataclass(frozen=True)
class Word:
    job: int
    attempt: int
    rank: int
    at: float
    kind: str
    detail: str


@dataclass(frozen=True)
class Verdict:
    broken: list[str]
    outcomes: Counter[str]  # of attempts
    jobs: int
    repeats: int  # requests that were answered more than once
    gangs: int


def judge(live: Live, orders: list[Order]) -> Verdict:
    words_by_name = _testimony(live)
    listed = Counter(job.name for job in live.client.jobs())
    broken = [f"{name}: the server has {listed[name]} such jobs" for name in listed if listed[name] > 1]
    broken += [f"{name}: nobody asked for it" for name in {*listed, *words_by_name} - {each.name for each in orders}]
    broken += [f"{order.name}: job {order.id} was lost" for order in orders if not listed[order.name]]
    jobs = {order: live.client.job(order.id) for order in orders if listed[order.name]}
    for order, job in jobs.items():
        broken += (f"job {job.id}: {fault}" for fault in _faults_of_job(live, order, job, words_by_name[order.name]))
    for budget in live.client.budgets():
        attempts = (each for job in jobs.values() if budget.path in ("", job.project) for each in job.attempts)
        charged = sum(each.charged_gpu_hours for each in attempts)
        if not math.isclose(budget.used_gpu_hours, charged, abs_tol=_TICK / 3600):
            broken.append(f"budget {budget.path} used {budget.used_gpu_hours} GPU-hours, and its jobs {charged}")
    return Verdict(
        broken,
        outcomes=Counter(str(attempt.outcome) for job in jobs.values() for attempt in job.attempts),
        jobs=len(orders),
        repeats=sum(len(order.acknowledged) - 1 for order in orders),
        gangs=sum(order.nodes > 1 for order in orders),
    )


def _testimony(live: Live) -> dict[str, list[Word]]:
    words_by_name = defaultdict(list)
    for line in (live.folder / "testimony").read_text().splitlines():
        name, job, attempt, rank, at, kind, *detail = line.split()
        words_by_name[name].append(Word(int(job), int(attempt), int(rank), float(at), kind, " ".join(detail)))
    return words_by_name


def _faults_of_job(live: Live, order: Order, job: rota.Job, words: list[Word]) -> Iterator[str]:
    if job.name != order.name or {*order.acknowledged, *(word.job for word in words)} != {job.id}:
        yield f"{order.name} had several ids"
    yield from (f"{word.detail} was held twice" for word in words if word.kind == "clash")
    if any(word.attempt > len(job.attempts) for word in words):
        yield "the server does not know of an attempt that ran"
    if not order.resumable and len({word.attempt for word in words}) > 1:
        yield "it ran again, though it is not resumable"
    allowed = {"failed" if order.status else "completed"}
    allowed |= {"cancelled"} if order.cancelled_at < math.inf else set()
    allowed |= set() if order.resumable else {"preempted"}
    if job.state not in allowed:
        yield f"it is {job.state}: {job.reason.text}"
        return
    if job.state in ("completed", "failed") and job.exit_code != order.status:
        yield f"its status is {job.exit_code}, and it exited with {order.status}"
    for attempt in job.attempts:
        own = [word for word in words if word.attempt == attempt.number]
        ends = [run.read_end() for run in AttemptFolder(live.home.runs, job.id, attempt.number).runs().values()]
        faults = [*_faults_of_running(order, attempt, own), *_faults_of_charge(order, attempt, own, ends)]
        if attempt is not job.attempts[-1] and attempt.outcome not in ("preempted", "launch_failed"):
            faults.append(f"it {attempt.outcome}, and the job ran again")
        yield from (f"attempt {attempt.number}: {fault}" for fault in faults)


def _faults_of_running(order: Order, attempt: Attempt, words: list[Word]) -> Iterator[str]:
    ranks_that = defaultdict(list)
    for word in words:
        ranks_that[word.kind].append(word.rank)
        given = attempt.ranks[word.rank]
        if word.kind == "began" and word.detail != f"{given.node} {','.join(map(str, given.gpus))}":
            yield f"rank {word.rank} ran on {word.detail}, which it was not given"
    if len(set(ranks_that["began"])) < len(ranks_that["began"]):
        yield "a rank ran twice"
    if attempt.outcome == "node_failed" or (attempt.outcome == "launch_failed" and words):
        yield f"its outcome is {attempt.outcome}: {attempt.detail}"
    if attempt.outcome == "completed" and len(ranks_that["finished"]) < order.nodes:
        yield "it completed, though not every rank finished"
    if attempt.outcome == "failed" and 0 not in ranks_that["finished"]:
        yield f"it failed before it finished: {attempt.detail}"
    if attempt.outcome == "preempted" and attempt.ended_at < attempt.started_at + order.min_runtime - _TICK:
        yield "it was preempted while it was protected"
    failed_at = min((word.at for word in words if (word.kind, word.rank) == ("finished", 0)), default=math.inf)
    may_stop_at = min(
        attempt.started_at + order.min_runtime, order.cancelled_at, failed_at if order.status else math.inf
    )
    if any(word.kind == "signalled" and word.at < may_stop_at - _TICK for word in words):
        yield "it was signalled while it was protected"


def _faults_of_charge(order: Order, attempt: Attempt, words: list[Word], ends: list) -> Iterator[str]:
    """`ends` are the supervisors' records, which are written whether or not there is a server."""
    if not all(attempt.started_at - _TICK <= word.at <= attempt.ended_at + _TICK for word in words):
        yield "it ran outside the time that is recorded for it"
    if words and not (all(ends) and abs(max(end.at for end in ends) - attempt.ended_at) <= _TICK):
        yield "its end is not recorded as when its last process had gone"
    owed = order.gpus * (attempt.ended_at - attempt.started_at) if order.min_runtime else 0
    if not math.isclose(attempt.charged_gpu_hours * 3600, owed, abs_tol=order.gpus * _TICK):
        yield f"it was charged {attempt.charged_gpu_hours * 3600} GPU-seconds, and held {owed}"
