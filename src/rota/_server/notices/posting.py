"""Decides which notices go when, and refuses a job whose owner could not be told. It sends nothing itself."""

import logging
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from rota._api.notices import Backlog
from rota._errors import InputError
from rota._model.notices import CHANNELS, NoticeSettings
from rota._model.units import DAY, MINUTE, counted
from rota._store import outbox
from rota._store.store import Store

logger = logging.getLogger(__name__)

KEPT_FOR = 2 * DAY
_GATHERING = 1.0  # seconds for which a first notice waits for company
_FIRST_PAUSE = 2.0
_LONGEST_PAUSE = 15 * MINUTE
_MOST_SHOWN = 20

NOT_SET_UP = "This server sends no notices. An operator can set them up, under `notices` in the cluster file."


def check_reachable(settings: NoticeSettings, user: str, notify: Sequence[str]) -> None:
    if not notify:
        return
    if not settings.channels:
        raise InputError(f"--notify: {NOT_SET_UP}")
    for asked in [channel for channel in CHANNELS if channel in notify] or [""]:
        if asked and asked not in settings.channels:
            raise InputError(f"--notify: this server sends notices by {settings.channels[0]}, and not by {asked}.")
        if not settings.channel_for(user, asked):
            raise InputError(
                f"--notify: this server has no email address for {user}. "
                "An operator can add one, under notices.email.addresses in the cluster file."
            )


@dataclass(frozen=True, slots=True)
class Parcel:
    channel: str
    bundle: outbox.Bundle
    tries: int  # so far


class Postroom:
    """Call it on the control thread, which alone writes to the store."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._sent_at: dict[tuple[str, str], float] = {}  # by user and channel

    def next_parcel(self, settings: NoticeSettings, channel: str, now: float) -> Parcel | None:
        """All that waits for the user who has waited longest, of those who may be sent something now."""
        if channel not in settings.channels:
            return None
        with self._store.transaction() as connection:
            waiting = outbox.backlogs(connection)
            if waiting and waiting[0].since < now - KEPT_FOR:
                lost = outbox.expire(connection, now - KEPT_FOR)
                logger.error("Gave up on %s that could not be sent in two days.", counted(lost, "notice"))
                waiting = outbox.backlogs(connection)
            by_user: dict[str, list[Backlog]] = defaultdict(list)
            for backlog in waiting:
                if settings.channel_for(backlog.user, backlog.via) == channel:
                    by_user[backlog.user].append(backlog)
            for user, theirs in by_user.items():
                rested_at = self._sent_at.get((user, channel), -settings.interval) + settings.interval
                if now >= max(theirs[0].since + _GATHERING, rested_at, *(each.retry_at or 0 for each in theirs)):
                    bundle = outbox.bundle(connection, user, [each.via for each in theirs], _MOST_SHOWN)
                    return Parcel(channel, bundle, max(each.tries for each in theirs))
        return None

    def settle(self, parcel: Parcel, error: str | None, now: float) -> None:
        if error is None:  # first, so that a store which takes no writes does not cause a flood
            self._sent_at[parcel.bundle.user, parcel.channel] = now
        with self._store.transaction() as connection:
            if error is None:
                outbox.remove(connection, parcel.bundle)
            else:
                pause = min(_FIRST_PAUSE * 2 ** min(parcel.tries, 20), _LONGEST_PAUSE)
                logger.warning("A notice for %s will be tried again in %d s. %s", parcel.bundle.user, pause, error)
                outbox.put_off(connection, parcel.bundle, parcel.tries + 1, now + pause, error)
