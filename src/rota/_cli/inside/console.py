"""This terminal as the screen and keyboard of one inside a job."""

import os
import re
import secrets
import select
import signal
import sys
import termios
import time
import tty
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager, suppress

from rota._api.records import Job
from rota._cli.signals import Left
from rota._cli.terminal import note
from rota._client.lines import Line, Tracker
from rota._errors import RotaError
from rota._model.units import format_duration
from rota._supervisor.inside import frames
from rota._supervisor.inside.frames import CHUNK, Kind

_ESCAPE = 0x1D  # Ctrl-]
_INTERRUPT = b"\x03"
_TICK = 0.1
_HEARTBEAT = 5.0  # seconds between frames at most, by which the job knows that someone is still there
_PATIENCE = 1.0  # before a lost connection is mentioned, as it may only be that the job has ended
_FIRST_PATIENCE = 10.0
_WARNINGS = (0.0, 60.0, 300.0)  # seconds before the protection ends
# What a program that is left running has no chance to undo: colours, the other screen, a hidden cursor, and the
# reporting of the mouse, focus, pastes and keypad.
_PLAIN_MODES = b"\x1b[0m\x1b[?1047l\x1b[?25h\x1b[?1000l\x1b[?1002l\x1b[?1003l\x1b[?1004l\x1b[?2004l\x1b[?1l\x1b>"
# Questions to the terminal. If they were replayed, it would type its answers into the shell.
_QUERIES = re.compile(rb"\x1b\[[?>=]?[\d;]*(?:[cn]|\$p)|\x1b\[(?:>\d*q|\?u|1\dt)|\x1b\][\w;]*\?(?:\x07|\x1b\\)")


class Console:
    """With a command, a terminal of its own that ends with the connection. Without, the job's, which does not."""

    def __init__(self, job: Job, rank: int = 0, command: Sequence[str] = ()) -> None:
        self.tracker = Tracker(job)
        self._rank = rank
        self._command = command
        self._name = secrets.token_hex(8)
        self._seen: int | None = None  # bytes of the terminal's output; None until first let in
        self._accepted = False
        self._lost_at = time.monotonic()
        self._said_lost = False
        self._typed = bytearray()
        self._escaped = False
        self._untaken = 0
        self._size = b""
        self._said: set[object] = set()

    def run(self) -> int | None:
        """The command's exit status, or None if the job ended unseen. Raises Left."""
        status = None
        with _raw():
            try:
                while status is None and self.tracker.job.ended_at is None:
                    if self.tracker.is_time_to_try():
                        status = self._visit()
                    else:
                        self._wait(None)
            finally:
                if status != 0:
                    with suppress(OSError):
                        _show(_PLAIN_MODES + b"\r\n" * (status is None))
        return status

    def _visit(self) -> int | None:
        self._accepted, self._untaken, self._size, beat_at = False, 0, _size(), time.monotonic()
        with closing(Line(self.tracker.job.id, self._rank, self._request())) as line:
            while not line.ended and (self._accepted or self.tracker.job.ended_at is None):
                self._wait(line)
                for kind, content in line.exchange():
                    if kind == Kind.EXITED:
                        return int(content)
                    self._take(line, kind, content)
                if self._accepted and time.monotonic() - beat_at > _HEARTBEAT:
                    beat_at = time.monotonic()
                    line.send(Kind.TAKEN, b"0")
        if self._command:
            raise line.error or RotaError("The command was cut off: the attempt ended, or the connection did.")
        self.tracker.note_end_of(line, was_accepted=self._accepted)
        if self._accepted:
            self._accepted, self._lost_at = False, time.monotonic()
        return None

    def _request(self) -> bytes:
        rows, columns = frames.SIZE.unpack(self._size)
        screen = {"rows": rows, "columns": columns, "term": os.environ.get("TERM", "")}
        if self._command:
            return frames.request("terminal", command=list(self._command), **screen)
        return frames.request("attach", visitor=self._name, seen=self._seen, **screen)

    def _take(self, line: Line, kind: int, content: bytes) -> None:
        match kind:
            case Kind.ACCEPTED:
                if self._said_lost:
                    _tell("Connected.")
                self._accepted, self._seen, self._said_lost = True, int(content), False
            case Kind.REPLAY:
                _show(_QUERIES.sub(b"", content))
            case Kind.OUTPUT:
                _show(content)
                self._seen = (self._seen or 0) + len(content)
                line.send(Kind.TAKEN, b"%d" % len(content))
            case Kind.TAKEN:
                self._untaken -= int(content)
            case Kind.REFUSED:
                raise RotaError(content.decode(errors="replace"))

    def _wait(self, line: Line | None) -> None:
        """For a moment, or until there is something to read; and pass on what the person has done."""
        lines = [line.descriptor] if line else []
        keyboard = [0] if len(self._typed) < CHUNK else []
        if 0 in select.select(keyboard + lines, lines if line and line.unsent else [], [], _TICK)[0]:
            self._read_keys()
        if line and self._accepted:
            if self._size != (size := _size()):
                self._size = size
                line.send(Kind.RESIZE, size)
            if self._typed and self._untaken < frames.WINDOW:
                line.send(Kind.INPUT, keys := bytes(self._typed[:CHUNK]))
                self._untaken += len(keys)
                del self._typed[:CHUNK]
        elif _INTERRUPT in self._typed:
            raise Left(signal.SIGINT)
        elif self._seen is not None:
            self._typed.clear()  # typed blind, it might be half of a command, or a password for a prompt that has gone
        self._mention_outage()
        self._warn()

    def _mention_outage(self) -> None:
        lasted = 0.0 if self._accepted or self._said_lost else time.monotonic() - self._lost_at
        if self._seen is None and lasted > _FIRST_PATIENCE:
            self._said_lost = True
            _tell("The terminal is not ready yet. Still trying; Ctrl-C gives up.")
        elif self._seen is not None and lasted > _PATIENCE:
            self._said_lost = True
            _tell("The connection is lost. Trying again; until then keys are dropped, and Ctrl-C detaches.")

    def _read_keys(self) -> None:
        if not (keys := os.read(0, CHUNK)):
            raise Left(signal.SIGHUP)
        for key in keys:
            was_escaped, self._escaped = self._escaped, key == _ESCAPE and not (self._escaped or self._command)
            if was_escaped and key == ord("d"):
                raise Left
            if was_escaped and key != _ESCAPE:
                self._typed.append(_ESCAPE)
            if not self._escaped:
                self._typed.append(key)

    def _warn(self) -> None:
        job = self.tracker.job
        attempt, now = job.attempts[-1], time.time()
        left = attempt.protected_until - now
        lead = next((each for each in _WARNINGS if left <= each), None)
        if attempt.signalled_at is not None:
            cause = f" {attempt.stop_reason.text}" if attempt.stop_reason else ""
            grace = format_duration(max(0, round(attempt.signalled_at + job.grace - now)))
            self._say_once("stop", f"Job {job.id} is being stopped.{cause} Save your work: it ends within {grace}.")
        elif job.min_runtime and not self._command and lead is not None:
            ends = f"ends in {format_duration(max(1, round(left)))}. After that" if lead else "has ended. From now on"
            risk = f"it may be preempted, with {format_duration(job.grace)} of warning"
            self._say_once((attempt.protected_until, lead), f"The protection of job {job.id} {ends} {risk}.")

    def _say_once(self, key: object, sentence: str) -> None:
        if key not in self._said:
            self._said.add(key)
            _tell(sentence, bell=True)


@contextmanager
def _raw() -> Iterator[None]:
    before = termios.tcgetattr(0)
    try:
        tty.setraw(0, termios.TCSADRAIN)  # keeps what was typed ahead
        yield
    finally:
        with suppress(termios.error):  # it may have hung up
            termios.tcsetattr(0, termios.TCSADRAIN, before)


def _size() -> bytes:
    columns, rows = os.get_terminal_size(0)
    return frames.SIZE.pack(rows, columns)


def _show(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.buffer.flush()


def _tell(sentence: str, *, bell: bool = False) -> None:
    """On a line of its own. In raw mode, a line's end does not return the cursor."""
    print("\a" * bell, end="\r\n", file=sys.stderr)
    note(sentence)
    print(end="\r", file=sys.stderr, flush=True)
