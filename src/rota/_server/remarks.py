"""The reason that a person gives with an order."""

from rota._errors import InputError


def checked_remark(text: str, longest: int) -> str:
    if len(text) > longest or not text.isprintable():
        raise InputError(f"A reason is one line of up to {longest} printable characters.")
    return text.strip()
