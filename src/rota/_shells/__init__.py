"""The scripts through which shells ask `rota` for completions, and where each is installed.

Typer has its own, but they leave words unquoted in bash, `eval` the answer in zsh, and run the command twice in fish.
An installed script outlives upgrades, so what it sends and expects may only be added to.
"""

import os
import shlex
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from rota._errors import InputError, quote

NAMES = ("bash", "zsh", "fish")


@dataclass(frozen=True, slots=True)
class Shell:
    name: str
    script_file: Path
    startup_file: Path | None  # None if the shell finds the script by itself

    @classmethod
    def find(cls, name: str | None = None) -> "Shell":
        """By default, the one in use."""
        name = name or _in_use()
        if name not in NAMES:
            raise InputError(f"There is no completion for {quote(name)}. Name one of these shells: {', '.join(NAMES)}.")
        if name == "fish":
            return cls(name, _folder("XDG_CONFIG_HOME", ".config") / "fish" / "completions" / "rota.fish", None)
        startup = _folder("ZDOTDIR", "") / ".zshrc" if name == "zsh" else Path.home() / ".bashrc"
        return cls(name, _folder("XDG_DATA_HOME", ".local/share") / "rota" / f"completion.{name}", startup)

    def script(self) -> str:
        return Path(__file__).with_name(f"rota.{self.name}").read_text()

    def install(self) -> None:
        """The start-up file is only ever added to, and once."""
        try:
            self.script_file.parent.mkdir(parents=True, exist_ok=True)
            self.script_file.write_text(self.script())
            if self.startup_file and not self._is_loaded():
                with self.startup_file.open("ab") as file:
                    file.write(b"\n%b\n" % self._loading_line())
        except OSError as error:
            raise InputError(
                f"Cannot write {error.filename}: {error.strerror}. `rota --show-completion` prints the script."
            ) from None

    def is_installed(self) -> bool:
        return self.script_file.is_file() and self._is_loaded()

    def _is_loaded(self) -> bool:
        with suppress(FileNotFoundError):
            return not self.startup_file or self._loading_line() in self.startup_file.read_bytes().splitlines()
        return False

    def _loading_line(self) -> bytes:
        script = shlex.quote(str(self.script_file))
        return os.fsencode(f"if [ -f {script} ]; then . {script}; fi")


def _in_use() -> str:
    """The shell that ran this command, or else the user's own."""
    with suppress(OSError):
        if (parent := Path(f"/proc/{os.getppid()}/comm").read_text(errors="replace").strip()) in NAMES:
            return parent
    return Path(os.environ.get("SHELL") or "sh").name


def _folder(variable: str, usual: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / usual)
