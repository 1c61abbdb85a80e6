"""Creates and destroys instances on a card, and never destroys one that it has no deed to."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from rota._hardware.cards.base import Card, CardError, Instance, InUseError, OccupiedError, blocked_by, describe
from rota._hardware.cards.deeds import Deed, Deeds
from rota._model.geometry import Spot

PATIENCE_S = 10.0  # "in use" normally ends a few tenths of a second after the task
_RETRY_S = 0.05
_NAMED = "name-"


@dataclass(frozen=True, slots=True)
class Survey:
    """What is on a card, as one keeper sees it."""

    held: Mapping[Instance, str]  # its own, with their labels
    vanished: Mapping[Instance, str]  # its own that are gone, as after a reboot; listed until it destroys them
    set_aside: tuple[Instance, ...]  # Rota's, unwanted but still there; `sweep` tries them again
    foreign: tuple[Instance, ...]  # all others, those of another Rota process among them

    @property
    def blocked(self) -> frozenset[int]:
        """The slices to plan around."""
        return frozenset(number for each in (*self.set_aside, *self.foreign) for number in each.blocked)


class Keeper:
    """One owner's way to a card. Any thread may call it; calls take turns, with those of other processes too.

    With no `name`, its instances last as long as it does: `close` removes them, or else the next `sweep` after its
    process has died. Those of a named keeper stay until a keeper of that name destroys them.
    """

    def __init__(self, card: Card, folder: Path, *, name: str = "", patience: float = PATIENCE_S) -> None:
        self.card = card
        self.geometry = card.geometry
        self._patience = patience
        self._deeds = Deeds(folder, card.uuid)
        self._owner = _NAMED + name if name else self._deeds.enrol()

    def __enter__(self) -> Self:
        try:
            self.sweep()
        except BaseException:
            self._deeds.resign()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def create(self, spot: Spot, label: str = "") -> Instance:
        """Raises OccupiedError if any of its slices is taken."""
        blocked = blocked_by(spot, self.geometry)
        with self._deeds.turn() as deeds:
            present, boot = self.card.instances(), self.card.boot
            for other in present:
                if set(other.blocked) & set(blocked):
                    raise OccupiedError(f"Cannot create {describe(spot)}: {other} has some of its slices.")
            # An older deed to this empty place could later be taken for the new instance's, so it is voided first.
            for stale in deeds:
                if stale.spot == spot:
                    stale.boot = ""
            deed = Deed(self._owner, label, boot, spot, len(blocked))
            self._deeds.save([*deeds, deed])

            def halfway() -> None:
                deed.begun = True
                self._deeds.save([*deeds, deed])

            try:
                instance = self.card.create(spot, halfway)
            except CardError:
                if not (deed.begun and deed.find(self.card.instances(), boot)):
                    self._deeds.save(deeds)
                raise
            deed.uuid = instance.uuid
            self._deeds.save([*deeds, deed])
            return instance

    def destroy(self, instance: Instance, patience: float | None = None) -> bool:
        """Whether it is gone. If it is still in use after `patience` seconds, it is set aside."""
        deadline = time.monotonic() + (self._patience if patience is None else patience)
        while True:
            with self._deeds.turn() as deeds:
                own = [deed for deed in deeds if deed.owner == self._owner and deed.instance == instance]
                if not own and instance in self.card.instances():
                    raise CardError(f"Rota will not destroy {instance}, which this owner did not create.")
                if not self._remove(own, deeds):
                    return True
            if not _wait_before(deadline):
                return False

    def survey(self) -> Survey:
        with self._deeds.turn() as deeds:
            present, boot = self.card.instances(), self.card.boot
            held, vanished, set_aside = {}, {}, []
            for deed in deeds:
                found = deed.find(present, boot)
                if self._is_abandoned(deed):
                    set_aside += [found] if found else []
                elif deed.owner == self._owner and found:
                    held[found] = deed.label
                elif deed.owner == self._owner:
                    vanished[deed.instance] = deed.label
        foreign = tuple(each for each in present if each not in held and each not in set_aside)
        return Survey(held, vanished, tuple(set_aside), foreign)

    def names(self) -> set[str]:
        """The named keepers that have an instance on this card, or had one that vanished."""
        with self._deeds.turn() as deeds:
            return {deed.owner.removeprefix(_NAMED) for deed in deeds if deed.owner.startswith(_NAMED)}

    def sweep(self) -> list[Instance]:
        """Destroy what was set aside, half made, or left by a process that died. Returns those still in use."""
        with self._deeds.turn() as deeds:
            return self._remove([deed for deed in deeds if self._is_abandoned(deed)], deeds)

    def close(self) -> list[Instance]:
        """Destroy all of its own. Returns those still in use at the deadline, which a later sweep will remove."""
        deadline = time.monotonic() + self._patience
        try:
            while True:
                with self._deeds.turn() as deeds:
                    left = self._remove([deed for deed in deeds if deed.owner == self._owner], deeds)
                if not left or not _wait_before(deadline):
                    return left
        finally:
            self._deeds.resign()

    def _is_abandoned(self, deed: Deed) -> bool:
        # Nobody is creating an instance during another's turn, so a deed with no UUID is from a create that failed.
        return deed.unwanted or not deed.uuid or self._deeds.has_died(deed.owner)

    def _remove(self, doomed: list[Deed], deeds: list[Deed]) -> list[Instance]:
        """Try once to destroy each, and return those in use. One that fails does not spare the rest."""
        if not doomed:
            return []
        present, boot = self.card.instances(), self.card.boot
        left, failure = [], None
        for deed in doomed:
            try:
                if found := deed.find(present, boot):
                    deed.uuid, deed.unwanted = found.uuid or deed.uuid, True
                    self._deeds.save(deeds)
                    self.card.destroy(found)
                deeds.remove(deed)
                self._deeds.save(deeds)
            except InUseError:
                left.append(deed.instance)
            except CardError as error:
                failure = error
        if failure:
            raise failure
        return left


def _wait_before(deadline: float) -> bool:
    """Pause before another try, unless the time is up."""
    remaining = deadline - time.monotonic()
    if remaining > 0:
        time.sleep(min(_RETRY_S, remaining))
    return remaining > 0
