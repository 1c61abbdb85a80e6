"""What the server has heard of ensembles. It stores nothing, and asks the nodes only while somebody is looking."""

import asyncio
import json
import logging
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from rota._api.ensembles import Ensemble, EnsemblePage, EnsembleReport, EnsembleState, check_report
from rota._errors import InputError, RotaError
from rota._executors.base import Executor
from rota._model.units import DAY
from rota._plain import from_plain
from rota._server.control.loop import ControlLoop
from rota._store.ended_attempts import FirstRank, ended_since

logger = logging.getLogger(__name__)

STALE_AFTER = 30.0  # seconds
KEPT_FOR = DAY
_LEAST_REST = 1.0  # seconds between rounds of the nodes
_REST_FOR_WORK = 10  # times what the last one took
_PATIENCE = 0.3  # for a round, before the answer is given from the one before
_LATE_NEWS = 600.0  # an end may be recorded this long after its time
_MOST_ENDED = 5000  # attempts to look into in one round
_MOST_KEPT_EACH = 200  # for one user
_ENDED = (EnsembleState.FINISHED, EnsembleState.STOPPED)


@dataclass(frozen=True, slots=True)
class _Heard:
    user: str
    first: FirstRank | None
    report: EnsembleReport


class EnsembleBoard:
    """Use it on the event loop."""

    def __init__(self, control: ControlLoop) -> None:
        self._control = control
        self._heard: dict[str, _Heard] = {}
        self._live: set[tuple[int, int]] = set()  # attempts, as of the last round
        self._settled: set[tuple[int, int]] = set()  # attempts that have ended, and have been looked into since
        self._asked_at = 0.0
        self._round: asyncio.Task[None] | None = None
        self._next_round = 0.0

    def hear(self, user: str, report: EnsembleReport) -> Ensemble:
        """From one that was started by hand, on a machine whose clock may be wrong."""
        check_report(report)
        now, key = time.time(), f"{user}.{report.key}"
        self._heard[key] = _Heard(user, None, replace(report, at=now))
        ensemble = self._judged(key, now)
        self._forget(now)
        return ensemble

    async def page(self, users: Sequence[str], job: int | None, cursor: int, limit: int) -> EnsemblePage:
        if time.monotonic() >= self._next_round and (self._round is None or self._round.done()):
            self._round = asyncio.create_task(self._ask_nodes())
        if self._round:
            await asyncio.wait([self._round], timeout=_PATIENCE)
        every = (self._judged(key, time.time()) for key in self._heard)
        found = [each for each in every if (not users or each.user in users) and job in (None, each.job)]
        found.sort(key=lambda each: (each.state in _ENDED, round(each.report.elapsed - each.report.at), each.id))
        end, running = cursor + limit, sum(each.state is EnsembleState.RUNNING for each in found)
        return EnsemblePage(tuple(found[cursor:end]), end if end < len(found) else None, len(found), running)

    async def _ask_nodes(self) -> None:
        began, now = time.monotonic(), time.time()
        try:
            executor, ranks = await self._control.read(
                lambda controller: (controller.executor, controller.scheduler_to_read().lineup().first_ranks())
            )
            since = max(now - KEPT_FOR, self._asked_at - _LATE_NEWS)
            ended = await asyncio.to_thread(ended_since, self._control.store, since, _MOST_ENDED)
            over = {first[:2] for first in ended}
            firsts = [*map(FirstRank._make, ranks), *(first for first in ended if first[:2] not in self._settled)]
            heard, answered = await asyncio.to_thread(_gather, executor, firsts)
        except RotaError as error:
            logger.info("The nodes were not asked about ensembles: %s", error)
            return
        finally:
            self._next_round = time.monotonic() + max(_LEAST_REST, _REST_FOR_WORK * (time.monotonic() - began))
        self._heard |= heard
        self._live, self._asked_at = {rank[:2] for rank in ranks}, now
        self._settled = over & (self._settled | answered)
        self._forget(now)

    def _judged(self, key: str, now: float) -> Ensemble:
        user, first, report = (heard := self._heard[key]).user, heard.first, heard.report
        state, time_left = report.state, None
        if state is EnsembleState.RUNNING:
            if first and first[:2] not in self._live:
                state = EnsembleState.STOPPED
            elif (self._asked_at if first else now) - report.at > STALE_AFTER:
                state = EnsembleState.STALE
            elif report.total is not None and report.rate:
                time_left = max(0, report.total - report.succeeded - report.failed) / report.rate
        project, job, attempt = (first.project, first.job, first.attempt) if first else (None, None, None)
        return Ensemble(key, user, project, job, attempt, state, time_left, report)

    def _forget(self, now: float) -> None:
        kept: dict[str, int] = defaultdict(int)
        for key, heard in sorted(self._heard.items(), key=lambda pair: -pair[1].report.at):
            kept[heard.user] += 1
            if kept[heard.user] > _MOST_KEPT_EACH or now - heard.report.at > KEPT_FOR:
                del self._heard[key]


def _gather(executor: Executor, firsts: Sequence[FirstRank]) -> tuple[dict[str, _Heard], set[tuple[int, int]]]:
    """The reports by id, and the attempts whose nodes answered. It waits for the nodes."""
    by_node: dict[str, list[FirstRank]] = defaultdict(list)
    for first in firsts:
        by_node[first.node].append(first)
    answers = executor.read_ensembles({node: [first[:2] for first in own] for node, own in by_node.items()})
    heard, answered = {}, set()
    for node, answer in answers.items():
        for first, texts in zip(by_node[node], answer, strict=False):
            answered.add(first[:2])
            for report in _reports(texts):
                heard[f"{first.job}.{first.attempt}.{report.key}"] = _Heard(first.user, first, report)
    return heard, answered


def _reports(texts: Sequence[str]) -> Iterator[EnsembleReport]:
    """Whatever is not one is passed over."""
    for text in texts:
        with suppress(InputError, ValueError, TypeError, AttributeError, RecursionError):
            check_report(report := from_plain(EnsembleReport, json.loads(text)))
            yield replace(report, at=min(report.at, time.time()))
