"""Every place where the control plane touches a clock, a disk, a thread or a process, and what stands in for it."""

import logging
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import SimpleNamespace

import pytest

from rota._cluster import agent, dispatcher, executor, shares
from rota._executors import local
from rota._store.databases import terms
from tests.control_plane.machines import MemoryPath, NodeRuns, Supervised


@contextmanager
def virtual_edges(world) -> Iterator[None]:
    """`world.here` is the machine whose code is running."""
    node_time = SimpleNamespace(
        time=lambda: world.here.clock.time(), clock_gettime=lambda _: world.here.clock.monotonic(), CLOCK_BOOTTIME=7
    )
    on_a_machine = {"NodeRuns": lambda *_: NodeRuns(world.here)}
    with_runs = {"Supervised": Supervised, "free_port": lambda promised: max(promised, default=20_000) + 1}
    stand_ins = {
        terms: {"time": world.clock},
        dispatcher: {"time": world.clock},
        executor: {"Fence": lambda _folder: _Fence(world)},
        local: {"time": world.clock, **on_a_machine, **with_runs},
        agent: {
            **on_a_machine,
            "time": node_time,
            "Path": lambda text: MemoryPath(world.here, text),
            "write_private": MemoryPath.write,
            "write_durably": MemoryPath.write,
            "secrets": SimpleNamespace(token_hex=lambda _: f"{world.agenda.now}"),
            "version": lambda _: "1",
            "accounts": SimpleNamespace(can_switch=lambda: False, why_not=None),
            "NodeChecks": lambda _home: SimpleNamespace(methods=dict, close=lambda: None),
        },
        shares: {
            **with_runs,
            "Gate": lambda folder: folder,
            "write_private": MemoryPath.write,
            "gloo_variables": lambda _address: {},
            "threading": SimpleNamespace(**vars(threading) | {"Timer": lambda *details: _Timer(world, *details)}),
        },
    }
    with ExitStack() as stack:
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        for module, by_name in stand_ins.items():
            for name, stand_in in by_name.items():
                patch.setattr(module, name, stand_in)
        logger = logging.getLogger("rota")
        patch.setattr(logger, "handlers", [_Rethrower()])
        patch.setattr(logger, "propagate", False)
        yield


class _Rethrower(logging.Handler):
    """What the product would log with a traceback and then survive is a failure here."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.exc_info:
            raise record.exc_info[1]


class _Timer:
    def __init__(self, world, seconds: float, task, arguments) -> None:
        self._agenda, self._seconds, self._task = world.agenda, seconds, lambda: task(*arguments)

    def start(self) -> None:
        self._agenda.after(self._seconds, lambda: self._task())

    def cancel(self) -> None:
        self._task = lambda: None


class _Fence:
    def __init__(self, world) -> None:
        self._world = world
        self._next_at: dict[str, float] = {}

    def begin(self, node: str, settings, on_success) -> None:
        agenda = self._world.agenda
        if settings.fence and self._next_at.get(node, 0) <= agenda.now:
            self._next_at[node] = agenda.now + 3 + settings.silence
            agenda.after(3, self._run, node, on_success)

    def _run(self, node: str, on_success) -> None:
        if not self._world.weather.strikes("fence command failed", node):
            self._world.story.states["node fenced"] += 1
            self._world.nodes[node].power_off(seconds=20)
            on_success()
