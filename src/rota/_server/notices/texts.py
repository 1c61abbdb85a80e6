"""Notices as messages. Whatever users wrote stays text: it is in no header, and mentions or formats nothing."""

from dataclasses import dataclass
from typing import Any

from rota._store.outbox import Bundle

_LONGEST_CHAT_TEXT = 1900  # Discord takes 2,000 characters
_ENTITIES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;"})  # Slack's mentions and links are in <>
_BREAK = "\N{ZERO WIDTH SPACE}"


@dataclass(frozen=True, slots=True)
class Message:
    user: str
    subject: str
    lines: tuple[str, ...]

    @property
    def text(self) -> str:
        return "\n".join(map(_one_line, self.lines))


def message_of(bundle: Bundle, cluster: str) -> Message:
    total, lines = sum(bundle.count_by_kind.values()), [notice.text for notice in bundle.shown]
    if total == 1:
        return Message(bundle.user, f"[{cluster}] {bundle.shown[0].subject}", tuple(lines))
    if total > len(lines):
        lines.append(f"And {total - len(lines):,} more. `rota queue --all --mine` lists your jobs.")
    counts = ", ".join(f"{count:,} {kind}" for kind, count in bundle.count_by_kind.items())
    return Message(bundle.user, f"[{cluster}] {total:,} notices: {counts}", tuple(lines))


def chat_payload(message: Message, format: str) -> dict[str, Any]:
    if format == "json":
        return {"version": 1, "user": message.user, "subject": message.subject, "text": message.text}
    text = f"{_one_line(f'{message.subject}, for {message.user}')}\n{message.text}"
    # A block of code shows no markup. It must not be closed early, and some chats find mentions and links even there.
    text = text.replace("`", "'").replace("@", f"@{_BREAK}").replace("://", f":{_BREAK}//")
    if len(text) > _LONGEST_CHAT_TEXT:
        text = f"{text[:_LONGEST_CHAT_TEXT]}..."
    if format == "discord":
        return {"content": f"```\n{text}\n```", "allowed_mentions": {"parse": []}}
    return {"text": f"```\n{text.translate(_ENTITIES)}\n```"}


def _one_line(text: str) -> str:
    return "".join(letter if letter.isprintable() else " " for letter in text)
