"""Feeds a plan's groups to the root, each once those before it have succeeded."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

from rota._ensemble.commands.plan import Group, Plan
from rota._ensemble.commands.template import as_text
from rota._ensemble.root import Root, Stopped
from rota._ensemble.sources import Commands, Entry
from rota._ensemble.work.results import Failure

_FAILURES_KEPT = 3


@dataclass
class Outcome:
    succeeded: int = 0
    failed: int = 0
    replayed: int = 0  # of those two, how many had ended in an earlier run
    stopped: bool = False
    at_limit: bool = False  # of failures
    first_failures: list[tuple[str, str, Failure]] = field(default_factory=list)  # task, command and cause
    skipped: dict[str, str] = field(default_factory=dict)  # each group, with the one that it waited for in vain


def split_label(label: str) -> tuple[str, str]:
    """A task's name and its command, from what the journal keeps."""
    name, _, command = label.partition("\t")
    return name, command


class Runner:
    def __init__(self, plan: Plan, journal: Path | None) -> None:
        self._plan, self._journal = plan, journal
        self._root: Root | None = None
        self._stop_asked = False
        self._waiting = list(plan.groups)
        self._succeeded: set[str] = set()
        self._new_failures = 0
        self._outcome = Outcome()

    def stop(self) -> None:
        """Safe in a signal handler."""
        self._stop_asked = True
        if self._root:
            self._root.stop()

    def run(self, show: Callable[[int, int, int], None]) -> Outcome:
        """`show` is called now and then with how many have succeeded, failed, and come from the journal."""
        with Root(replace(self._plan.settings, journal=self._journal)) as root:
            self._root = root
            if self._stop_asked:
                root.stop()
            root.expect(self._plan.count)
            self._start_ready(root)
            try:
                root.run(lambda progress: show(progress.succeeded, progress.failed, progress.replayed))
            except Stopped:
                self._outcome.stopped = True
        progress = root.progress
        return replace(self._outcome, succeeded=progress.succeeded, failed=progress.failed, replayed=progress.replayed)

    def _start_ready(self, root: Root) -> None:
        for group in [group for group in self._waiting if self._succeeded.issuperset(group.after)]:
            self._waiting.remove(group)
            root.add(Commands(_entries(group), self._see, partial(self._end, root, group), scope=group.name))

    def _see(self, entry: Entry, failure: Failure | None, replayed: bool) -> None:
        if failure is None:
            return
        if len(self._outcome.first_failures) < _FAILURES_KEPT:
            self._outcome.first_failures.append((*split_label(entry.label), failure))
        self._new_failures += not replayed
        if self._new_failures == self._plan.max_failures:
            self._outcome.at_limit = True
            self.stop()

    def _end(self, root: Root, group: Group, failed: int) -> None:
        if not failed:
            self._succeeded.add(group.name)
            self._start_ready(root)
            return
        causes = [group.name]
        for cause in causes:
            for later in [later for later in self._waiting if cause in later.after]:
                self._waiting.remove(later)
                self._outcome.skipped[later.name] = cause
                causes.append(later.name)


def _entries(group: Group) -> Iterator[Entry]:
    for number, command in group.tasks:
        yield Entry(command, group.options, f"{group.task_name(number)}\t{as_text(command)}")
