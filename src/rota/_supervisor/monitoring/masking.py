"""Keeps secrets out of a log, however the job's writes divide them."""

import os
import re
from collections.abc import Iterable

MASK = b"[hidden]"
_SHORTEST_LINE = 8  # of a secret of several lines; shorter ones, such as a lone brace, are not its own


class Masker:
    def __init__(self, secrets: Iterable[str] = ()) -> None:
        values = {os.fsencode(secret) for secret in secrets if secret}
        # Launchers put a prefix before each line, and terminals change line ends.
        values |= {line for value in values for line in map(bytes.strip, value.splitlines()) if _is_telling(line)}
        self._values = sorted(values, key=len, reverse=True)
        self._pattern = re.compile(b"|".join(map(re.escape, self._values)))
        self._held = b""

    def feed(self, chunk: bytes) -> bytes:
        """What may be written now. An ending that could begin a secret is held back until more comes."""
        if not self._values:
            return chunk
        text, done, pieces = self._held + chunk, 0, []
        undecided = self._first_undecided(text, 0)
        for match in self._pattern.finditer(text):
            if match.start() >= undecided:
                break
            pieces += [text[done : match.start()], MASK]
            done = match.end()
            if done > undecided:
                undecided = self._first_undecided(text, done)
        self._held = text[undecided:]
        return b"".join([*pieces, text[done:undecided]])

    def flush(self) -> bytes:
        """What was held back, once no more can come. A job may have been killed with most of a secret written."""
        held, self._held = self._held, b""
        if _is_telling(held):
            return MASK
        return self._pattern.sub(MASK, held) if held else b""

    def _first_undecided(self, text: bytes, start: int) -> int:
        first = len(text)
        for value in self._values:
            at = max(start, len(text) - len(value) + 1)
            while (at := text.find(value[:1], at, first)) >= 0:
                if value.startswith(memoryview(text)[at:]):
                    first = at
                    break
                at += 1
        return first


def _is_telling(line: bytes) -> bool:
    return len(line) >= _SHORTEST_LINE
