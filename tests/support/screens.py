"""The real `rota` command on a real pseudo-terminal, with the test at the keyboard."""

import fcntl
import os
import re
import signal
import subprocess
import termios
from contextlib import suppress

from tests.support.live import Live
from tests.support.runs import PATIENCE, until

BASH = ("--", "bash", "--norc", "--noprofile")
PROMPT = "ready> "


class Screen:
    def __init__(self, site: Live, *arguments: object, **variables: str) -> None:
        self._master, self._slave = os.openpty()
        os.set_blocking(self._master, False)
        self.resize(30, 100)
        self._modes = termios.tcgetattr(self._slave)
        self._shown, self._read = b"", 0
        defaults = {"TERM": "vt100", "NO_COLOR": "1", "PS1": PROMPT, "HISTFILE": "", "ROTA_PROJECT": "vision"}
        self.process = subprocess.Popen(
            [*site.program, *map(str, arguments)],
            cwd=site.folder,
            env=site.env | defaults | variables,
            stdin=self._slave,
            stdout=self._slave,
            stderr=self._slave,
            start_new_session=True,
            preexec_fn=_take_terminal,
        )

    def __enter__(self) -> "Screen":
        return self

    def __exit__(self, *_: object) -> None:
        self.process.kill()
        self.process.wait()
        os.close(self._master)
        os.close(self._slave)

    @property
    def text(self) -> str:
        with suppress(BlockingIOError):
            while True:
                self._shown += os.read(self._master, 1 << 16)
        return self._shown.decode(errors="replace")

    @property
    def job(self) -> int:
        """Once it has been shown."""
        return int(re.search(r"Job (\d+)\D", self.text)[1])

    def expect(self, pattern: str) -> None:
        """Wait for something to be shown after what was last expected."""
        search = re.compile(pattern).search
        try:
            until(lambda: search(self.text, self._read))
        except AssertionError as error:
            error.add_note(f"No {pattern!r} in {self.text[self._read :][-2000:]!r}")
            raise
        self._read = search(self.text, self._read).end()

    def type(self, keys: str) -> None:
        os.write(self._master, keys.encode())

    def enter(self, line: str) -> None:
        self.expect(PROMPT)
        self.type(line + "\r")

    def resize(self, rows: int, columns: int) -> None:
        termios.tcsetwinsize(self._master, (rows, columns))

    def wait(self) -> int:
        """The exit status. However it ends, it must leave the terminal as it found it."""
        until(lambda: (self.text, self.process.poll())[1] is not None)
        assert "Traceback" not in self.text, self.text
        assert termios.tcgetattr(self._slave) == self._modes
        return self.process.wait(PATIENCE)


def _take_terminal() -> None:
    fcntl.ioctl(0, termios.TIOCSCTTY, 0)
    for number in (signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_DFL)
