"""A card that exists only in memory or in a file, with a real one's placements, delays and refusals."""

import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from uuid import uuid4

from rota._hardware.cards.base import Instance, InUseError, OccupiedError, blocked_by, describe
from rota._hardware.cards.records import read_record, turn_at, write_record
from rota._model.geometry import Geometry, Spot


@dataclass
class _Part:
    spot: Spot
    width: int
    uuid: str = ""
    in_use: bool = False

    @property
    def instance(self) -> Instance:
        return Instance(self.spot, range(self.spot.slice, self.spot.slice + self.width), self.uuid)


@dataclass
class _State:
    boot: str = field(default_factory=lambda: uuid4().hex)
    parts: Sequence[_Part] = ()


def usual_uuid(geometry: Geometry) -> str:
    return f"GPU-emulated-{geometry.name}"


class EmulatedCard:
    """With a `path`, its instances outlive the process and are shared with others, as a real card's are.

    Each create and destroy takes the geometry's time, multiplied by `time_scale`.
    """

    def __init__(
        self, geometry: Geometry, path: Path | None = None, *, uuid: str = "", time_scale: float = 1.0
    ) -> None:
        self.geometry = geometry
        self.uuid = uuid or usual_uuid(geometry)
        self._path = path
        self._time_scale = time_scale
        self._in_memory = _State()
        self._lock = threading.Lock()

    @property
    def boot(self) -> str:
        with self._state() as state:
            return state.boot

    def instances(self) -> list[Instance]:
        with self._state() as state:
            return [part.instance for part in state.parts]

    def create(self, spot: Spot, halfway: Callable[[], None] = lambda: None) -> Instance:
        blocked = blocked_by(spot, self.geometry)
        part = _Part(spot, len(blocked))
        with self._state() as state:
            if any(set(blocked) & set(other.instance.blocked) for other in state.parts):
                raise OccupiedError(f"Cannot create {describe(spot)}: another instance has some of its slices.")
            state.parts = [*state.parts, part]
        halfway()
        time.sleep(self.geometry.create_s[spot.size] * self._time_scale)
        whole = _Part(spot, len(blocked), f"MIG-emulated-{uuid4()}")
        with self._state() as state:
            state.parts = [whole if each == part else each for each in state.parts]
        return whole.instance

    def destroy(self, instance: Instance) -> None:
        with self._state() as state:
            if any(part.in_use for part in state.parts if part.instance == instance):
                raise InUseError(f"Cannot destroy {instance}: it is in use.")
        time.sleep(self.geometry.destroy_s[instance.spot.size] * self._time_scale)
        with self._state() as state:
            state.parts = [part for part in state.parts if part.instance != instance]

    def set_in_use(self, instance: Instance, in_use: bool = True) -> None:
        """As if a process had opened the instance, or closed it."""
        with self._state() as state:
            for part in state.parts:
                if part.instance == instance:
                    part.in_use = in_use

    def reboot(self) -> None:
        with self._state() as state:
            state.boot, state.parts = uuid4().hex, []

    @contextmanager
    def _state(self) -> Iterator[_State]:
        if self._path is None:
            with self._lock:
                yield self._in_memory
            return
        with turn_at(self._path):
            state = read_record(self._path, _State) or _State()
            yield state
            write_record(self._path, state)
