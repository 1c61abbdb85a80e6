"""Finds the card that somebody named."""

from pathlib import Path

from rota._hardware.cards.base import Card
from rota._hardware.cards.costs import stored_costs, with_costs
from rota._hardware.cards.emulated import EmulatedCard, usual_uuid
from rota._home import Home
from rota._model.geometry import Geometry, find_geometry


def records_folder() -> Path:
    return Home.locate().path / "mig"


def open_card(which: int | str | None, folder: Path) -> Card:
    """A real card, by NVML's index or the start of its UUID; for None, the only one in MIG mode.

    Its geometry has the costs that were measured and kept in `folder`.
    """
    from rota._hardware.cards.nvml import NvmlCard

    card = NvmlCard(which)
    card.geometry = with_costs(card.geometry, stored_costs(folder, card.uuid))
    return card


def open_emulated(model: str | Geometry, folder: Path, *, uuid: str = "", time_scale: float = 1.0) -> EmulatedCard:
    """An emulated card that is kept in `folder`. There is one of each model, unless a `uuid` tells them apart."""
    geometry = find_geometry(model)
    uuid = uuid or usual_uuid(geometry)
    return EmulatedCard(geometry, folder / f"{uuid}.card.json", uuid=uuid, time_scale=time_scale)
