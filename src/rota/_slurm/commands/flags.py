"""A stand-in's command line, read as GNU getopt reads Slurm's: -hu alice, --user=alice, and --nohead for short."""

import getopt
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from rota._errors import InputError, quote


class Flag(NamedTuple):
    name: str
    letter: str
    value: str  # what the help calls it; empty for a switch
    help: str


@dataclass(frozen=True, slots=True)
class Given:
    values: dict[str, list[str]]  # by the flag's name
    words: list[str]

    def __contains__(self, name: str) -> bool:
        return name in self.values

    def last(self, name: str) -> str | None:
        return self.values[name][-1] if name in self else None

    def items(self, name: str) -> list[str]:
        """Of every use of a flag that takes a list with commas."""
        items = [item.strip() for value in self.values.get(name, ()) for item in value.split(",") if item.strip()]
        if name in self and not items:  # most likely an unset variable, which must not come to mean every job
            raise InputError(f"--{name} is empty.")
        return items


def read_flags(usage: str, flags: Sequence[Flag], words: Sequence[str]) -> Given:
    """Exits once it has answered --help."""
    flags = [*flags, Flag("help", "", "", "Show this.")]
    letters = "".join(flag.letter + ":" * bool(flag.value) for flag in flags if flag.letter)
    try:
        pairs, rest = getopt.gnu_getopt(list(words), letters, [flag.name + "=" * bool(flag.value) for flag in flags])
    except getopt.GetoptError as error:
        raise InputError(f"{error.msg}. --help lists the options that Rota's stand-in takes.") from None
    names = {f"--{flag.name}": flag.name for flag in flags} | {f"-{flag.letter}": flag.name for flag in flags}
    values: dict[str, list[str]] = {}
    for written, value in pairs:
        values.setdefault(names[written], []).append(value)
    if "help" in values:
        print(f"Usage: {usage}\nThis is Rota's stand-in for Slurm's command.\n")
        for flag in flags:
            spellings = f"{f'-{flag.letter},' if flag.letter else '':3} --{flag.name} {flag.value}"
            print(f"  {spellings:26}{flag.help}")
        raise SystemExit(0)
    return Given(values, rest)


def check_no_words(given: Given) -> None:
    if given.words:
        raise InputError(f"{quote(given.words[0])} is not an option. Name jobs with -j.")
