"""Makes and removes the MIG instances of runs. It is a process apart, as a sick driver can hang any call.

A supervisor runs it to `make` and `remove` its own instance, and the executor to `sweep`. Each leaves a sighting of
the card on disk, from which the executor learns what to plan around.
"""

import json
import os
import sys
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from rota._errors import RotaError
from rota._executors.gpu_places import other_instances_devices
from rota._hardware.cards import Card, CardError, Instance, Keeper, Survey, open_card, open_emulated
from rota._hardware.cards.records import turn_at, write_record
from rota._model.geometry import Geometry, Spot
from rota._model.sightings import CardSeen, Holder, InstanceSeen
from rota._plain import from_plain, to_plain
from rota._supervisor import control
from rota._supervisor.records import Made, RunFolder, StopCause

SIGHTINGS = "sightings"
_NEEDED_VARIABLES = ("HOME", "LD_LIBRARY_PATH", "NVML_", "PYTHON")  # by prefix; others may hold the server's secrets


@dataclass(frozen=True, slots=True)
class CardPlace:
    """One MIG GPU of a node."""

    node: str
    gpu: int
    runs: str  # the executor's folder
    uuid: str
    emulated: Geometry | None = field(default=None, hash=False)

    @classmethod
    def pretended(cls, node: str, gpu: int, runs: Path, geometry: Geometry) -> "CardPlace":
        return cls(node, gpu, str(runs), quote(f"GPU-emulated-{node}-{gpu}-{geometry.name}", safe=""), geometry)

    @property
    def records(self) -> Path:
        return records_beside(Path(self.runs))

    @property
    def sighting_file(self) -> Path:
        return self.records / SIGHTINGS / f"{self.uuid}.json"

    def open(self) -> Card:
        if self.emulated:
            return open_emulated(self.emulated, self.records, uuid=self.uuid)
        return open_card(self.uuid, self.records)


@dataclass(frozen=True, slots=True)
class Sighting:
    place: CardPlace
    card: CardSeen


@dataclass(frozen=True, slots=True)
class InstanceTask:
    place: CardPlace
    run: str = ""  # the folder of the run whose instance it is
    spot: Spot | None = None
    minor: int | None = None  # of the GPU's device file
    patience: float = 0.0  # seconds to wait for an instance that is in use

    def program(self) -> list[str]:
        return [sys.executable, "-P", "-m", "rota._executors.instances", json.dumps(to_plain(self))]


def records_beside(runs: Path) -> Path:
    """On one machine this is where `rota mig run` keeps its records too, so the two take turns at a card."""
    return runs.parent / "mig"


def program_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name.startswith(_NEEDED_VARIABLES)}


def make(task: InstanceTask) -> None:
    assert task.spot
    place = task.place
    try:
        keeper = _keeper(place)
        with suppress(CardError):  # what cannot be cleared may well be out of the way
            _clear(keeper, ended=task.run)
        instance = keeper.create(task.spot, task.run)
        denied, why_not = ([], "") if place.emulated else other_instances_devices(task.minor, instance.id)
        made = Made(instance.uuid, denied, why_not)
    except RotaError as error:
        made = Made(fault=f"GPU {place.gpu} refused its MIG instance. {str(error).removesuffix('.')}")
    RunFolder(Path(task.run)).write_made(made)


def remove(task: InstanceTask) -> None:
    folder = RunFolder(Path(task.run))
    try:
        keeper = _keeper(task.place)
        survey = keeper.survey()
        own = [instance for instance, run in {**survey.held, **survey.vanished}.items() if run == task.run]
        if not all(keeper.destroy(instance, task.patience) for instance in own):
            folder.add_to_log("Its MIG instance is still in use, so its slices are set aside until that ends.")
    except RotaError as error:
        if (made := folder.read_made()) and made.uuid:
            folder.add_to_log(f"Its MIG instance was not removed. {error} Rota will try again.")


def sweep(task: InstanceTask) -> None:
    """Remove what ended runs have left, and end the runs whose instances are gone."""
    with suppress(RotaError):  # the sighting will say what is wrong
        for run in _clear(_keeper(task.place)).vanished.values():
            control.tell(RunFolder(Path(run)), StopCause.INSTANCE_GONE)


def look(place: CardPlace) -> None:
    with turn_at(place.sighting_file):  # or an earlier sighting might be written over a later one
        try:
            card = CardSeen(place.gpu, _instances(_keeper(place).survey()))
        except RotaError as error:
            card = CardSeen(place.gpu, problem=str(error))
        write_record(place.sighting_file, Sighting(place, card))


def _keeper(place: CardPlace) -> Keeper:
    return Keeper(place.open(), place.records, name=place.runs)


def _clear(keeper: Keeper, ended: str = "") -> Survey:
    """`ended` names a run that is to have no instance, though its folder may now be a new run's."""
    with suppress(CardError):  # one that will not go must not spare the rest
        keeper.sweep()
    survey = keeper.survey()
    for instance, run in {**survey.held, **survey.vanished}.items():
        if run == ended or not control.is_supervised(RunFolder(Path(run))):
            keeper.destroy(instance, patience=0)
    return survey


def _instances(survey: Survey) -> tuple[InstanceSeen, ...]:
    def seen(instance: Instance, holder: Holder, job: int | None = None) -> InstanceSeen:
        return InstanceSeen(instance.spot.size, tuple(instance.blocked), instance.uuid, holder, job)

    instances = [
        *(seen(each, Holder.JOB, int(Path(run).parent.stem)) for each, run in survey.held.items()),
        *(seen(each, Holder.SET_ASIDE) for each in survey.set_aside),
        *(seen(each, Holder.FOREIGN) for each in survey.foreign),
    ]
    return tuple(sorted(instances, key=lambda instance: instance.slices))


def main(arguments: Sequence[str]) -> None:
    plain, verb = arguments
    task = from_plain(InstanceTask, json.loads(plain))
    {"make": make, "remove": remove, "sweep": sweep}[verb](task)
    with suppress(CardError):  # a full disk; the run's own outcome matters more
        look(task.place)


if __name__ == "__main__":
    main(sys.argv[1:])
