"""A running MIG batch on a terminal, in a page and as JSON."""

import contextlib
import sys
import time
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from rota._cli.terminal import Style, Styled, discard_output, note, print_json, print_line, print_table, shortened
from rota._errors import InputError
from rota._hardware.cards import Card
from rota._mig.plans import makespan
from rota._mig.running.commands import last_lines
from rota._mig.running.outcomes import Outcome
from rota._mig.running.runner import Runner
from rota._model.units import counted, format_duration

_PAGE_EVERY_S = 1.0
_REST_PER_PAGE = 10  # times what drawing took
_TAIL_LINES = 3
_STYLES = {"succeeded": Style.GREEN, "failed": Style.RED, "skipped": Style.DIM}


class RunView:
    def __init__(self, table: Path, cards: Sequence[Card], page: Path | None, *, emulated: bool) -> None:
        self.left_behind: list[str] = []
        self._cards, self._page, self._emulated = cards, page, emulated
        self._geometry = cards[0].geometry
        self._where = f"{len(cards)} x {'emulated ' * emulated}{self._geometry.name}"
        self._title = f"{table.name}, on an emulated card" if emulated else table.name
        self._news: list[str] = []
        self._next_page = 0.0
        if page is not None:
            try:
                if page.exists() and page.samefile(table):
                    raise InputError(f"--html: {page} is the table of tasks. Name another file.")
                self._write_page(None)
            except OSError as error:
                raise InputError(f"--html: {page} cannot be written: {error.strerror}.") from None

    def warn(self, message: str) -> None:
        try:
            note(message)
        except OSError:  # a terminal that has gone must not keep the instances from being removed
            discard_output(sys.stderr)

    def leave_behind(self, card: Card, cause: str) -> None:
        self.left_behind.append(f"{card.uuid}: {cause.rstrip('.')}")
        self.warn(f"{self.left_behind[-1]}. The next run on this card will try again to remove what is left.")

    def changed(self, outcome: Outcome) -> None:
        name, run = outcome.task.name, outcome.run
        if outcome.state == "running" and run:
            gpu = f" of GPU {run.gpu}" if len(self._cards) > 1 else ""
            self._news.append(f"{name} started on size {run.size} at slice {run.slice}{gpu}")
        elif outcome.state == "succeeded" and run:
            took, estimate = format_duration(max(run.end - run.start, 0.1)), outcome.task.times[run.size]
            self._news.append(f"{name} succeeded in {took} (estimate: {format_duration(estimate)})")
        elif outcome.state == "waiting":
            self._news.append(f"{name} is queued again: {outcome.cause}")
        elif outcome.state == "failed":
            self._news.append(f"{name} failed: {outcome.cause}")

    def show(self, runner: Runner) -> None:
        if self._news:
            now = runner.now
            end = makespan(runner.conductor.forecast(now))
            self._tell_news(runner, f", about {format_duration(max(round(end - now), 1))} left" if end else "")
        if self._page and (began := time.monotonic()) >= self._next_page:
            self._draw(runner, ended=False)
            self._next_page = time.monotonic() + max(_PAGE_EVERY_S, (time.monotonic() - began) * _REST_PER_PAGE)

    def finish(self, runner: Runner, logs: Path, *, as_json: bool) -> None:
        self._tell_news(runner, "")
        if self._page:
            self._draw(runner, ended=True)
        history = runner.history
        with contextlib.suppress(OSError):
            if as_json:
                print_json(self._plain(runner))
            elif history.outcomes:
                self._print_outcomes(history.outcomes)
                print_line()
            sys.stdout.flush()
        for outcome in (each for each in history.outcomes if each.state == "failed"):
            self.warn(f"{outcome.task.name} failed: {outcome.cause}." + f" See {outcome.log}" * bool(outcome.attempts))
            for line in _tail(outcome.log) if outcome.attempts else ():
                self.warn(f"  | {shortened(line.expandtabs(), 200)}")
        good, unfinished = history.count("succeeded", "skipped"), history.count("waiting", "stopped")
        others = (
            (history.count("skipped"), "of them earlier"),
            (history.count("failed"), "failed"),
            (unfinished, "left"),
        )
        verdict = f"{good:,} of {counted(len(history.outcomes), 'task')} succeeded"
        verdict += "".join(f", {count:,} {words}" for count, words in others if count)
        self.warn(f"{verdict}, in {format_duration(max(runner.now, 0.1))} on {self._where}. Logs are in {logs}.")
        if 0 < good < len(history.outcomes):
            self.warn("Add --resume to run only those that did not succeed.")

    def _tell_news(self, runner: Runner, outlook: str) -> None:
        history = runner.history
        done = f"{history.count('succeeded', 'failed', 'skipped'):,} of {len(history.outcomes):,} done"
        for line in self._news:
            self.warn(f"[{done}{outlook}] {line}")
        self._news.clear()

    def _print_outcomes(self, outcomes: Sequence[Outcome]) -> None:
        several = len(self._cards) > 1
        rows: list[list[str | Styled]] = []
        for outcome in outcomes:
            cells = ["-"] * (5 + several)
            if run := outcome.run:
                seconds = (run.start, run.end - run.start, outcome.task.times[run.size])
                cells = [*[str(run.gpu)] * several, str(run.size), str(run.slice), *(f"{s:,.2f}" for s in seconds)]
            rows.append([Styled(outcome.state, _STYLES.get(outcome.state, Style.PLAIN)), *cells, outcome.task.name])
        headings = ["STATE", *[">GPU"] * several, ">SIZE", ">SLICE", ">START", ">TOOK", ">ESTIMATE", "TASK"]
        print_table(headings, rows, clip=True)

    def _plain(self, runner: Runner) -> dict[str, Any]:
        history = runner.history
        tasks = [
            {
                "task": outcome.task.name,
                "state": outcome.state,
                "cause": outcome.cause or None,
                "exit_status": outcome.exit_status,
                "attempts": outcome.attempts,
                "arrived": outcome.arrived,
                **{key: outcome.run and getattr(outcome.run, key) for key in ("gpu", "size", "slice", "start", "end")},
                "log": str(outcome.log) if outcome.attempts else None,
            }
            for outcome in history.outcomes
        ]
        steps = sorted(history.steps, key=lambda step: (step.start, step.end))
        return {
            "cards": [card.uuid for card in self._cards],
            "emulated": self._emulated,
            "makespan": makespan(steps),
            "tasks": tasks,
            "steps": [{key: value for key, value in asdict(step).items() if value is not None} for step in steps],
            "left_behind": self.left_behind,
        }

    def _draw(self, runner: Runner, *, ended: bool) -> None:
        from rota._report.mig import Blocked, Progress, render_run

        history, now = runner.history, runner.now
        failures = {
            task: each.cause for task, each in enumerate(history.outcomes) if each.state in ("failed", "stopped")
        }
        blocked = [
            Blocked(each.spot.size, each.spot.slice, reason, each.start, each.end, each.gpu)
            for each in history.obstacles
            for reason in ["set aside" if each.set_aside else "not this run's"]
        ]
        planned = [] if ended else runner.conductor.forecast(now)
        names = [outcome.task.name for outcome in history.outcomes]
        skipped, stopped = history.count("skipped"), history.count("stopped")
        progress = Progress(now, history.steps, planned, failures, blocked, ended, skipped, stopped)
        try:
            self._write_page(render_run(self._title, names, self._geometry, progress, gpus=len(self._cards)))
        except OSError as error:
            self.warn(f"{self._page} cannot be written, and is no longer kept: {error.strerror}.")
            self._page = None

    def _write_page(self, text: str | None) -> None:
        """A browser that reloads meanwhile sees a whole page. With no text, it only tries the folder."""
        assert self._page
        page = self._page.resolve()
        if page.exists() and not page.is_file():
            raise OSError(0, "it is not a plain file")
        page.parent.mkdir(parents=True, exist_ok=True)
        draft = page.with_name(f".{page.name}.new")
        draft.write_text(text or "", encoding="utf-8", errors="replace")
        if text is None:
            draft.unlink()
        else:
            draft.replace(page)


def _tail(log: Path) -> list[str]:
    try:
        with log.open("rb") as file:
            return last_lines(file, _TAIL_LINES)
    except OSError:
        return []
