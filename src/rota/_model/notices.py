"""The `notices` part of a cluster file: the only places that Rota sends word to. See docs/reference/monitoring.md."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field

from rota._model.units import MINUTE

EMAIL, CHAT = CHANNELS = ("email", "chat")
ADDRESS = re.compile(r"[\w+'-]+(\.[\w+'-]+)*@[A-Za-z0-9-]+(\.[A-Za-z0-9-]+)*", re.ASCII)


@dataclass(frozen=True, slots=True)
class EmailSettings:
    host: str
    port: int
    security: str  # starttls, tls or none
    sender: str
    user: str = ""
    password_file: str = ""
    ca_file: str = ""
    domain: str = ""  # a user who is not in `addresses` is NAME@domain
    addresses: Mapping[str, str] = field(default_factory=dict)

    def address_of(self, user: str) -> str | None:
        address = self.addresses.get(user, f"{user}@{self.domain}")
        return address if ADDRESS.fullmatch(address) else None


@dataclass(frozen=True, slots=True)
class ChatSettings:
    url_file: str  # whoever has the URL can post, so it stays out of the cluster file and the database
    format: str = "slack"
    ca_file: str = ""


@dataclass(frozen=True, slots=True)
class NoticeSettings:
    email: EmailSettings | None = None
    chat: ChatSettings | None = None
    interval: float = 5 * MINUTE  # the least time between two messages to one user on one channel

    @property
    def channels(self) -> tuple[str, ...]:
        return (EMAIL,) * bool(self.email) + (CHAT,) * bool(self.chat)

    def channel_for(self, user: str, asked: str = "") -> str | None:
        """The channel asked for, or else the first that reaches the user. None if that does not."""
        reaching = (EMAIL,) * bool(self.email and self.email.address_of(user)) + (CHAT,) * bool(self.chat)
        return next((channel for channel in reaching if asked in ("", channel)), None)
