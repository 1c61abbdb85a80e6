"""Watches a machine's MIG GPUs from a thread of its own: clears up after dead runs, and tells what is there."""

import logging
import subprocess
import threading
import time
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rota._executors import instances
from rota._executors.instances import SIGHTINGS, CardPlace, InstanceTask, Sighting, records_beside
from rota._hardware.cards import CardError
from rota._hardware.cards.records import read_record
from rota._model.sightings import CardSeen, Holder
from rota._model.units import format_duration
from rota._supervisor.instance import PATIENCE

_LOOK_SECONDS = 0.5  # between readings of the sightings, which cost no call to the driver
_FIRST_SWEEP_PATIENCE = 10.0

logger = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class CardPace:
    """In seconds."""

    in_use: float = 10.0  # for which a run waits to remove its instance, before the slices are set aside
    sweep: float = 30.0  # between sweeps
    retry: float = 5.0  # the same, for a card that has something set aside or cannot be read


class CardWatch:
    """For any thread."""

    def __init__(self, runs: Path, pace: CardPace) -> None:
        self._records, self._pace = records_beside(runs), pace
        self._places: dict[tuple[str, int], CardPlace] = {}
        self._seen: dict[CardPlace, CardSeen] = {}
        self._read: dict[CardPlace, tuple[int, int]] = {}  # the inode and time of the sighting last read
        self._swept_at: dict[CardPlace, float] = {}
        self._tell: Callable[[str, tuple[CardSeen, ...]], None] = lambda node, cards: None
        self._lock = threading.Condition()
        self._wake = threading.Event()
        self._closed = False

    def start(self, tell: Callable[[str, tuple[CardSeen, ...]], None]) -> None:
        """`tell` gets a node and all that has been seen of its cards, whenever that changes."""
        self._tell = tell
        threading.Thread(target=self._loop, name="rota-cards", daemon=True).start()

    def close(self) -> None:
        with self._lock:
            self._closed = True
        self._wake.set()

    def watch(self, places: Iterable[CardPlace], *, only: bool = False) -> None:
        with self._lock:
            self._places = ({} if only else self._places) | {(place.node, place.gpu): place for place in places}
        self._wake.set()

    def emulated_earlier(self) -> list[CardPlace]:
        """A node of many learns of its emulated cards only from launches, which a new agent has not seen."""
        places = []
        for file in sorted((self._records / SIGHTINGS).glob("*.json"), key=lambda file: file.stat().st_mtime):
            with suppress(CardError):
                if (sighting := read_record(file, Sighting)) and sighting.place.emulated:
                    places.append(sighting.place)
        return places

    def await_first_sweep(self) -> None:
        """So that the first jobs are planned around what is there."""
        with self._lock:
            self._lock.wait_for(lambda: self._swept_at.keys() >= set(self._places.values()), _FIRST_SWEEP_PATIENCE)

    def sweep_soon(self) -> None:
        with self._lock:
            self._swept_at.clear()
        self._wake.set()

    def refresh(self) -> None:
        """Tell what the sightings hold, before this returns."""
        with self._lock:
            self._note({place: card for place in self._places.values() if (card := self._news_of(place))})

    def _loop(self) -> None:
        while not self._closed:
            self._wake.clear()
            try:
                self._sweep_those_due()
                self.refresh()
            except Exception:
                logger.exception("Could not look at the MIG GPUs")
            self._wake.wait(min(_LOOK_SECONDS, self._pace.retry) if self._places else None)

    def _sweep_those_due(self) -> None:
        with self._lock:
            due = [place for place in self._places.values() if self._is_due(place)]
        # An emulated card has no records until somebody uses it, and a large cluster may have thousands.
        recorded = {path.name.removesuffix(".card.json") for path in self._records.glob("*.card.json")} if due else ()
        for place in due:
            problem = "" if self._closed or (place.emulated and place.uuid not in recorded) else _sweep(place)
            with self._lock:
                if card := CardSeen(place.gpu, problem=problem) if problem else self._news_of(place):
                    self._note({place: card})
                self._swept_at[place] = time.monotonic()
                self._lock.notify_all()

    def _is_due(self, place: CardPlace) -> bool:
        card = self._seen.get(place, CardSeen(place.gpu))
        troubled = card.problem or any(each.holder is Holder.SET_ASIDE for each in card.instances)
        pause = self._pace.retry if troubled else self._pace.sweep
        return place not in self._swept_at or time.monotonic() >= self._swept_at[place] + pause

    def _news_of(self, place: CardPlace) -> CardSeen | None:
        with suppress(OSError, CardError):
            status = place.sighting_file.stat()
            if self._read.get(place) != (version := (status.st_ino, status.st_mtime_ns)):
                self._read[place] = version
                sighting = read_record(place.sighting_file, Sighting)
                return sighting.card if sighting and sighting.place == place else None
        return None

    def _note(self, news: Mapping[CardPlace, CardSeen]) -> None:
        changed = {place.node for place, card in news.items() if self._seen.get(place) != card}
        self._seen |= news
        for node in () if self._closed else changed:
            own = (place for place in self._places.values() if place.node == node and place in self._seen)
            self._tell(node, tuple(self._seen[place] for place in own))


def _sweep(place: CardPlace) -> str:
    """What went wrong, if no sighting came of it."""
    task = InstanceTask(place)
    try:
        if place.emulated:
            instances.sweep(task)
            instances.look(place)
        else:
            command, variables = [*task.program(), "sweep"], instances.program_variables()
            subprocess.run(command, env=variables, stdin=subprocess.DEVNULL, timeout=PATIENCE, check=True)
    except subprocess.TimeoutExpired:
        return f"NVML did not answer in {format_duration(PATIENCE)}."
    except subprocess.CalledProcessError:
        return "The process that asks NVML crashed."
    except (OSError, CardError) as error:
        return str(error)
    return ""
