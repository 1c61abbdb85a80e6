"""What the runner knows of one card: its own instances there, and what it must plan around."""

from collections import Counter
from collections.abc import Callable

from rota._hardware.cards import Instance, Keeper, Survey
from rota._mig.running.driver import Driver, Report
from rota._mig.running.messages import Blocked
from rota._mig.running.outcomes import History, Obstacle
from rota._model.geometry import Spot

_CREATE_TRIES = 3


class Station:
    def __init__(self, gpu: int, keeper: Keeper, history: History, warn: Callable[[str], None]) -> None:
        self.driver = Driver(keeper)
        self.instances: dict[int, Instance] = {}  # by placement, until they are ordered destroyed
        self.blocked = Blocked(gpu, frozenset())
        self.last_refusal = ""
        self._gpu, self._history, self._warn = gpu, history, warn
        self._name, self._places = keeper.card.uuid, keeper.geometry.placements
        self._obstacles: dict[Instance, Obstacle] = {}
        self._refusals: Counter[int] = Counter()

    def spot(self, place_id: int) -> Spot:
        return Spot(self._places[place_id].size, self._places[place_id].slice)

    def note_create(self, place_id: int, report: Report) -> None:
        if report.made:
            self.instances[place_id] = report.made
            del self._refusals[place_id]
        elif not report.survey or report.survey.blocked.isdisjoint(self._places[place_id].blocked):
            self._refusals[place_id] += 1
            self._note_refusal(report.refusal)

    def note_survey(self, now: float, report: Report) -> list[int]:
        """Brings `blocked` up to date, and returns the placements whose instances have vanished."""
        refused = frozenset(place_id for place_id, count in self._refusals.items() if count >= _CREATE_TRIES)
        if report.survey is None:
            self._note_refusal(report.refusal)
            self.blocked = Blocked(self._gpu, frozenset(self._places[0].blocked), refused)
            return []
        self.blocked = Blocked(self._gpu, report.survey.blocked, refused)
        self._note_obstacles(now, report.survey, report.refusal)
        vanished = [place_id for place_id, instance in self.instances.items() if instance not in report.survey.held]
        for place_id in vanished:
            self._warn(f"{self._name}: {self.instances.pop(place_id)} has vanished, as after a reset.")
        return vanished

    def _note_refusal(self, refusal: str) -> None:
        if refusal != self.last_refusal:
            self._warn(f"{self._name}: {refusal}")
        self.last_refusal = refusal

    def _note_obstacles(self, now: float, survey: Survey, refusal: str) -> None:
        present = (*survey.set_aside, *survey.foreign)
        for instance in [each for each in self._obstacles if each not in present]:
            self._obstacles.pop(instance).end = now
        for instance in (each for each in present if each not in self._obstacles):
            obstacle = self._obstacles[instance] = Obstacle(self._gpu, instance.spot, instance in survey.set_aside, now)
            self._history.obstacles.append(obstacle)
            if obstacle.set_aside:
                cause = (refusal or "it is still in use").rstrip(".")
                self._warn(f"{self._name}: {instance} is set aside until it can be destroyed ({cause}).")
            else:
                self._warn(f"{self._name}: {instance} is not this run's. It is left alone and planned around.")
