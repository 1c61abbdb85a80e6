"""One end of the line between a parent and a child. It turns letters that may be lost, repeated or overtaken into
messages that arrive once and in order, for as long as neither end is replaced."""

import math

from rota._ensemble.tree.messages import Letter, Message

RESEND_AFTER = 1.0  # seconds
ACKNOWLEDGE_WITHIN = 0.3  # until then an acknowledgement waits for a letter that is going anyway
MOST_BACK_OFF = 8


class Link:
    def __init__(self, owner: str, life: int) -> None:
        self._owner, self._life = owner, life
        self.restart(0)

    def restart(self, peer_life: int) -> None:
        self.peer_life = peer_life
        self.confirmed = 0  # the peer's last results that have reached the root
        self._outbox: list[Message] = []  # not yet acknowledged
        self._acknowledged = 0
        self._sent = 0  # of those in the outbox
        self._received = 0
        self._early: dict[int, Message] = {}
        self._back_off = 1
        self._resend_at = self._acknowledge_at = math.inf

    @property
    def wake_at(self) -> float:
        return min(self._resend_at, self._acknowledge_at)

    def post(self, message: Message) -> None:
        self._outbox.append(message)

    def is_current(self, letter: Letter) -> bool:
        return letter.sender_life == self.peer_life and letter.receiver_life == self._life

    def open(self, now: float, letter: Letter) -> list[Message]:
        """The messages of a current letter that are next in turn."""
        if (count := letter.received - self._acknowledged) > 0:
            del self._outbox[:count]
            self._acknowledged += count
            self._sent -= count
            self._back_off = 1
            self._resend_at = now + RESEND_AFTER if self._sent else math.inf
        if not letter.messages:
            return []
        self._acknowledge_at = min(self._acknowledge_at, now + ACKNOWLEDGE_WITHIN)
        if letter.first > self._received:
            self._early.update(enumerate(letter.messages, letter.first))
            return []
        messages = letter.messages[self._received - letter.first :]
        self._received += len(messages)
        if self._early:
            while self._received in self._early:
                messages.append(self._early[self._received])
                self._received += 1
            self._early = {number: early for number, early in self._early.items() if number >= self._received}
        return messages

    def confirm(self, now: float, serial: int) -> None:
        self.confirmed = serial
        self._acknowledge_at = min(self._acknowledge_at, now + ACKNOWLEDGE_WITHIN)

    def letter(self, now: float) -> Letter | None:
        """What should be sent now."""
        start = self._sent
        if now >= self._resend_at:
            start, self._resend_at = 0, math.inf
            self._back_off = min(2 * self._back_off, MOST_BACK_OFF)
        messages = self._outbox[start:]
        if not messages and now < self._acknowledge_at:
            return None
        if messages:
            self._resend_at = min(self._resend_at, now + RESEND_AFTER * self._back_off)
        self._sent, self._acknowledge_at = len(self._outbox), math.inf
        first = self._acknowledged + start
        return Letter(self._owner, self._life, self.peer_life, first, messages, self._received, self.confirmed)
