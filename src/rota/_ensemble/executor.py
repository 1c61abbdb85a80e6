"""The `concurrent.futures` face of an ensemble."""

import atexit
import concurrent.futures
import os
import shlex
import sys
import threading
import weakref
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Sized
from concurrent.futures import Future
from dataclasses import replace
from pathlib import Path
from typing import Any, ParamSpec, Self, TypeVar

from rota._ensemble.calls import COMMAND, CONSTANT, PICKLED, Calls
from rota._ensemble.frozen import Frozen, Functions, freeze, name_of
from rota._ensemble.futures import TaskFuture
from rota._ensemble.identity import CONSTANTS, digest
from rota._ensemble.mapping import LazyMap
from rota._ensemble.root import Root, heed_rota
from rota._ensemble.settings import Options, Settings
from rota._ensemble.sources import command_identity
from rota._ensemble.tree.policies import Order, Routing
from rota._errors import InputError

_P = ParamSpec("_P")
_T = TypeVar("_T")
_Path = str | os.PathLike[str]
_LONGEST_LABEL = 200


class _Service:
    """The root in a thread of its own. It does not refer to the Executor, so that dropping that shuts it down."""

    def __init__(self, settings: Settings) -> None:
        if settings.journal:
            heed_rota()
        self.functions = Functions()
        self._maps: weakref.WeakSet[LazyMap] = weakref.WeakSet()
        self._maps_by_function: Counter[bytes] = Counter()
        self._mapped: int | None = 0  # items in all; None once a map has had no length
        self._lock = threading.RLock()
        self._error: BaseException | None = None
        self._pid = os.getpid()
        started: Future[None] = Future()
        self._thread = threading.Thread(target=self._run, args=(settings, started), name="rota-root", daemon=True)
        self._thread.start()
        started.result()
        atexit.register(self._finish_at_exit)

    def _run(self, settings: Settings, started: Future[None]) -> None:
        try:
            self.root = Root(settings)  # here, since processes can be tied to the thread that started them
        except BaseException as error:
            started.set_exception(error)
            return
        self.calls = Calls(self.root.wake)
        self.root.add(self.calls)
        self.root.count_tasks = self._count_tasks
        started.set_result(None)
        try:
            with self.root:
                self.root.run()
        except BaseException as error:
            self._error = error
            with self._lock:  # one may have been added while the root gave up the others
                for one in list(self._maps):
                    one.abandon(error)
        atexit.unregister(self._finish_at_exit)

    def _count_tasks(self) -> int | None:
        return None if (mapped := self._mapped) is None else mapped + self.calls.added

    def map(self, fn: Any, iterables: tuple[Iterable[Any], ...], options: Options, timeout: float | None) -> Any:
        function, star = self.functions.freeze(fn), len(iterables) != 1
        copies = [list(one) if type(one) in (list, dict, set) else one for one in iterables]
        items = zip(*copies, strict=False) if star else iter(copies[0])
        with self._lock:
            self.calls.check_open()
            self._maps_by_function[function.identity] += 1
            stream = digest(b"%b%d,%d" % (function.identity, star, self._maps_by_function[function.identity]))
            length = _shortest(copies)
            self._mapped = None if length is None or self._mapped is None else self._mapped + length
            one = LazyMap(
                function,
                name_of(fn),
                items,
                star=star,
                length=length,
                options=options,
                stream=stream,
                cores=self.root.cores,
                wake=self.root.wake,
            )
            self._maps.add(one)
            self.root.add(one)
        return one.results(timeout)

    def close(self, *, cancel: bool = False, troubled: bool = False) -> None:
        if os.getpid() != self._pid:  # a forked child's copy
            return
        with self._lock:
            self.calls.close(cancel)
            for one in list(self._maps):
                one.close(cancel=cancel, troubled=troubled)

    def join(self) -> None:
        if os.getpid() == self._pid and threading.current_thread() is not self._thread:
            try:
                self._thread.join()
            except BaseException:  # Ctrl-C
                self.root.stop()
                self._thread.join()
                raise

    def raise_if_cut_short(self) -> None:
        """Once, so that a program that never looks at its futures does not take its work for done."""
        error, self._error = self._error, None
        if error:
            raise error

    def _finish_at_exit(self) -> None:
        if isinstance(getattr(sys, "last_value", None), KeyboardInterrupt):
            self.root.stop()
        self.close(troubled=hasattr(sys, "last_value"))
        self.join()


def _shortest(iterables: list[Iterable[Any]]) -> int | None:
    try:
        return min((len(one) for one in iterables if isinstance(one, Sized)), default=None)
    except (OverflowError, TypeError):
        return None


class Submitter:
    """Gives tasks to an Executor with certain options. `Executor.options` makes one."""

    _service: _Service
    _options: Options
    _after: tuple[Future[Any], ...]
    _owner: object  # keeps the Executor alive

    def options(
        self,
        *,
        cores: int | None = None,
        gpus: float | None = None,
        nodes: int | None = None,
        estimate: float | None = None,
        time_limit: float | None = None,
        retries: int | None = None,
        tag: str | None = None,
        after: Iterable[Future[Any]] = (),
    ) -> "Submitter":
        """What each task needs, in cores, GPUs (or a part of one) or whole nodes. Times are in seconds.

        Tasks wait for the futures in `after` to succeed. What is not given stays as it is here.
        """
        needs = {"cores": cores, "gpus": gpus, "nodes": nodes, "tag": tag}
        times = {"estimate": estimate, "time_limit": time_limit, "retries": retries}
        changes: dict[str, Any] = {name: value for name, value in {**needs, **times}.items() if value is not None}
        awaited = tuple(after) if isinstance(after, Iterable) else None
        if awaited is None or not all(isinstance(future, Future) for future in awaited):
            raise InputError("after must be a list of futures.")
        other = Submitter()
        other._service, other._owner = self._service, getattr(self, "_owner", self)
        other._options, other._after = replace(self._options, **changes), self._after + awaited
        return other

    def submit(self, fn: Callable[_P, _T], /, *args: _P.args, **kwargs: _P.kwargs) -> Future[_T]:
        """Run `fn` with the arguments as they are now. Futures among them are replaced by their results."""
        service, future, name = self._service, TaskFuture(self._service.root.gate), name_of(fn)
        function = service.functions.freeze(fn)
        if not kwargs and CONSTANTS.issuperset(map(type, args)):
            service.calls.add((future, CONSTANT, function, self._options, args, name, b""), (), self._after)
        else:
            inputs: list[Future[Any]] = []
            frozen = freeze((0, args, kwargs or None), inputs)
            service.calls.add((future, PICKLED, function, self._options, frozen, name, b""), inputs, self._after)
        return future

    def map(
        self, fn: Callable[..., _T], *iterables: Iterable[Any], timeout: float | None = None, chunksize: int = 1
    ) -> Iterator[_T]:
        """Results in order. The iterables may be endless: another thread reads them, a little ahead of the results.

        Batches size themselves, so `chunksize` is ignored.
        """
        if self._after:
            raise InputError("map cannot take after=. Wait for those futures first, or map over them.")
        results: Iterator[_T] = self._service.map(fn, iterables, self._options, timeout)
        return results

    def command(
        self, command: str | Sequence[_Path], *, env: Mapping[str, str] | None = None, cwd: _Path | None = None
    ) -> Future[None]:
        """Run a list of arguments, or a line for /bin/sh. The future raises TaskError unless it exits with 0."""
        return self._command(command, env, cwd, 0)

    def mpi(
        self,
        command: Sequence[_Path],
        *,
        ranks_per_node: int = 1,
        env: Mapping[str, str] | None = None,
        cwd: _Path | None = None,
    ) -> Future[None]:
        """Run an MPI program on the number of nodes in `options`, or else within one node."""
        if ranks_per_node == 0:
            raise InputError("ranks_per_node must be at least 1.")
        return self._command(command, env, cwd, ranks_per_node)

    def _command(
        self, command: str | Sequence[_Path], env: Mapping[str, str] | None, cwd: _Path | None, ranks: int
    ) -> Future[None]:
        if isinstance(command, bytes) or not isinstance(command, Iterable):
            raise InputError(f"A command is a line or a list of arguments, not {command!r}.")
        words = command if isinstance(command, str) else tuple(map(_word, command))
        if not words:
            raise InputError("The command is empty.")
        options = self._options
        if env or cwd or ranks:
            folder = str(Path(cwd).absolute()) if cwd else None
            options = replace(options, env=dict(env or {}), folder=folder, ranks=ranks)
        future, identity = TaskFuture(self._service.root.gate), Frozen(b"", command_identity(words, options))
        label = (words if isinstance(words, str) else shlex.join(words))[:_LONGEST_LABEL]
        self._service.calls.add((future, COMMAND, identity, options, words, label, b""), (), self._after)
        return future


def _word(value: object) -> str:
    if not isinstance(value, str | os.PathLike | int | float):
        raise InputError(f"A command's arguments must be strings, paths or numbers, not {type(value).__name__}.")
    return os.fsdecode(value) if isinstance(value, os.PathLike) else str(value)


class Executor(Submitter, concurrent.futures.Executor):
    """Runs tasks on this machine's cores or, in a Rota job or given `ray_address`, on all of the nodes.

    `workers` is for each node. With a `journal`, the same program resumes where it was stopped; recorded failures
    are given again, unless `retry_failed`. `order` and `routing` take a policy or its name, or one for each level.
    In a job, its progress shows on the dashboard. Elsewhere, `report` sends that to your server.
    """

    def __init__(
        self,
        workers: int | None = None,
        *,
        journal: _Path | None = None,
        retry_failed: bool = False,
        output: _Path | None = None,
        ray_address: str | None = None,
        emulate_nodes: int | None = None,
        depth: int | None = None,
        fan_out: int | None = None,
        order: str | Order | Sequence[str | Order] = "arrival",
        routing: str | Routing | Sequence[str | Routing] = "least-loaded",
        steal: bool = True,
        report: bool = False,
    ) -> None:
        settings = Settings(
            workers=workers,
            journal=None if journal is None else Path(journal),
            retry_failed=retry_failed,
            output=None if output is None else Path(output),
            ray_address=ray_address,
            emulate_nodes=emulate_nodes,
            depth=depth,
            fan_out=fan_out,
            order=order,
            routing=routing,
            steal=steal,
            name=Path(journal or next(iter(sys.argv), "")).name,
            report=report,
        )
        self._service, self._options, self._after = _Service(settings), Options(), ()
        weakref.finalize(self, self._service.close).atexit = False

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """With `wait`, raises whatever cut the ensemble short: Stopped, or a journal that cannot be written."""
        self._service.close(cancel=cancel_futures)
        if wait:
            self._service.join()
            self._service.raise_if_cut_short()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if kind is None:
            self.shutdown()
            return
        if issubclass(kind, KeyboardInterrupt):
            self._service.root.stop()
        self._service.close(troubled=True)
        self._service.join()
