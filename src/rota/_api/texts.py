"""Text that is to reach a program, as an argument, a variable or a path."""

from rota._errors import InputError

LONGEST_PATH = 4095  # bytes


def check_text(what: str, text: str, longest: int) -> None:
    """Bytes that are not UTF-8 are welcome, written as Python does: as lone surrogates."""
    try:
        encoded = text.encode(errors="surrogateescape")
    except UnicodeEncodeError:
        raise InputError(f"{what} is not valid text.") from None
    if b"\0" in encoded:
        raise InputError(f"{what} contains a NUL byte, which no program can be given.")
    if len(encoded) > longest:
        raise InputError(f"{what} is {len(encoded):,} bytes long. The most is {longest:,}.")
