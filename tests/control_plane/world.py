"""One seed: a small cluster, its people and its weather, run until every job has finished."""

import random
import sqlite3
import tempfile
import traceback
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from rota._api.startup import Settings
from rota._server.process.engines import setup_for
from rota._store.databases.opening import open_database
from rota._store.store import Store
from tests.control_plane.agenda import Agenda, Clock, Story
from tests.control_plane.edges import virtual_edges
from tests.control_plane.machines import Machine
from tests.control_plane.network import GPUS, Node
from tests.control_plane.people import People
from tests.control_plane.servers import Server
from tests.control_plane.weather import STORM, Weather
from tests.control_plane.witness import FINISHES, Witness, require
from tests.support.playback import play_back, read_journal

_PATIENCE = 3000.0  # seconds after the storm; all the work of a seed, one job at a time, takes less
_POLICY = {
    "default_grace": "9s",
    "max_grace": "20s",
    "long_wait": "1m",
    "express_runtime": "10s",
    "express_share": 0.5,
    "replacement_wait": "20s",
    "retry_backoff": "4s",
}


class World:
    silence, leases = 30.0, (70, 100)

    def __init__(self, seed: int, engine: sa.Engine, crash_at: tuple[str, int] | None = None) -> None:
        draw, self.engine = random.Random(f"world {seed}"), engine
        self.agenda = Agenda()
        self.story, self.clock = Story(self.agenda), Clock(self.agenda)
        many = draw.random() < 0.7
        self.node_names = [f"n{index}" for index in range(draw.randint(3, 4))]
        self.file = self._file(draw, many)
        self.setup = setup_for(Settings(self.file, "/cluster.yaml", emulated=not many, many_machines=many))
        self.nodes: dict[str, Node] = {}
        for index, name in enumerate(self.node_names if many else ()):
            clock = Clock(self.agenda, draw.uniform(-500, 500), draw.uniform(0.99, 1.01))
            self.nodes[name] = Node(Machine(self, name, clock), f"r{index // 2}")
            self.agenda.after(draw.choice((0, 0, 0, 0, 0, 0, 0, 8)), self.nodes[name].start_agent)
        self.machines = [node.machine for node in self.nodes.values()] or [Machine(self, "the machine", self.clock)]
        self.here = self.machines[0]
        self.story.states["many machines" if many else "one machine"] += 1
        self.links: list = []
        self.progress: dict[int, float] = defaultdict(float)  # by job
        self.sick: set[str] = set()
        self.repairs: dict[tuple[str, float], float] = {}  # when each ends
        self.deposed: Server | None = None
        self.down_until = 0.0
        self._journal = None
        self.witness = Witness(self)
        self.weather, self.people = Weather(self, seed, crash_at), People(self, seed)

    def run(self) -> None:
        with virtual_edges(self):
            self.agenda.after(0.1, self.start_server)
            self.agenda.run(STORM, lambda: False)
            self.agenda.run(STORM + _PATIENCE, self._is_over)
            left = [*self.witness.unfinished, *(each.job for machine in self.machines for each in machine.supervisors)]
            require(self._is_over(), FINISHES, f"Jobs {left} are left.", *left)
            self.people.look()
            self.agenda.run(self.agenda.now + _PATIENCE, self._is_over)
        self.witness.audit(Store(self.engine))
        self.keep_journal()
        play_back(*self._journal)

    def keep_journal(self) -> None:
        """Only the first call counts, as a run can be played back no further than its first pruning."""
        self._journal = self._journal or read_journal(Store(self.engine))

    def start_server(self) -> None:
        self.server = Server(self)
        self.server.start()

    def mourn(self, server: Server) -> None:
        self.story.tell("the server dies" if server is self.server else "the deposed server stops")
        if server is self.server:
            self.agenda.after(max(self.weather.downtime(), self.down_until - self.agenda.now), self.start_server)

    def _is_over(self) -> bool:
        busy = self.witness.unfinished or self.people.unanswered
        return not (busy or any(machine.supervisors for machine in self.machines))

    def _file(self, draw: random.Random, many: bool) -> dict:
        faults = {"silence": f"{self.silence}s", "lease": f"{draw.choice(self.leases)}s"}
        faults["mass_silence"] = draw.choice((0.3, 1))
        file = {
            "topology": ["rack"],
            "budgets": {"a": {"share": 1, "children": {"x": 1, "y": 2}}, "b": 1},
            "policy": _POLICY,
            "faults": faults | ({"fence": "power-off"} if draw.random() < 0.3 else {}),
        }
        if draw.random() < 0.3:
            file["health"] = {"checks": {"disk": "check"}, "repair": "repair", "check_every": "25s"}
        if not many or draw.random() < 0.5:
            names = enumerate(self.node_names)
            file["nodes"] = [{"names": name, "gpus": GPUS, "labels": {"rack": f"r{at // 2}"}} for at, name in names]
        return file


@dataclass(frozen=True)
class Result:
    seed: int
    story: Story
    commits: int
    error: Exception | None
    flags: str

    @property
    def promise(self) -> str | None:
        """The one that was broken, or the kind of any other failure."""
        return self.error and getattr(self.error, "promise", type(self.error).__name__)

    def report(self) -> str:
        history = self.story.text(getattr(self.error, "jobs", ()))
        cause = self.error if hasattr(self.error, "promise") else "".join(traceback.format_exception(self.error))
        again = f"python -m tests.control_plane --seed {self.seed}{self.flags}"
        return f"{history}\n\nSeed {self.seed} failed: {cause}\nRun it again with: {again}"


class Worlds:
    """Runs seeds one after another on one SQLite file, which is put back as it was new before each."""

    def __init__(self, engine: sa.Engine, template: sqlite3.Connection) -> None:
        self._engine, self._template = engine, template

    def run(self, seed: int, crash_at: tuple[str, int] | None = None) -> Result:
        with closing(self._engine.raw_connection()) as connection:
            self._template.backup(connection.driver_connection)
        world, error = World(seed, self._engine, crash_at), None
        try:
            world.run()
        except Exception as failure:
            error = failure
        flags = " --crash {} {}".format(*crash_at) if crash_at else ""
        return Result(seed, world.story, world.weather.commits, error, flags)

    def crashing_at_each_commit(self, seed: int) -> Iterator[Result]:
        for number in range(1, self.run(seed).commits + 1):
            yield from (self.run(seed, (side, number)) for side in ("before", "after"))


@contextmanager
def worlds() -> Iterator[Worlds]:
    in_memory = "/dev/shm" if Path("/dev/shm").is_dir() else None
    with tempfile.TemporaryDirectory(dir=in_memory) as folder, closing(sqlite3.connect(":memory:")) as template:
        engine = open_database(Path(folder, "rota.db"))
        with closing(engine.raw_connection()) as connection:
            connection.driver_connection.backup(template)
        try:
            yield Worlds(engine, template)
        finally:
            engine.dispose()
