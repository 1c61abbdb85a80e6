"""The flags with which `rota mig` commands name a card."""

from typing import TYPE_CHECKING, Annotated

import typer

from rota._errors import InputError

if TYPE_CHECKING:
    from rota._hardware.cards import Card

CardFlag = Annotated[
    str | None,
    typer.Option("--card", metavar="INDEX|UUID", help="Which GPU of this machine, if several are in MIG mode."),
]
EmulateFlag = Annotated[
    str | None,
    typer.Option("--emulate", metavar="MODEL", help="Use an emulated card, such as A100. The commands really run."),
]


def chosen_card(card: str | None, emulate: str | None) -> "Card":
    from rota._hardware.cards import CardError, open_card, open_emulated, records_folder

    if emulate is None:
        try:
            return open_card(card, records_folder())
        except CardError as error:
            if card is not None:
                raise
            raise CardError(f"{error} To try this with no such GPU, add --emulate A100.") from None
    if card is not None:
        raise InputError("Give --card or --emulate, not both.")
    return open_emulated(emulate, records_folder())
