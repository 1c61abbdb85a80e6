"""A server's hold on its database: taking it, keeping it with a beat, and losing it to another server."""

import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress

from rota._errors import InputError, RotaError
from rota._executors.folders import highest_job_in
from rota._home import Home
from rota._model.units import listed_jobs
from rota._store.databases import terms
from rota._store.databases.backups import counters_in, has_live_server
from rota._store.databases.choice import chosen_database, last_database, last_term, remember_database, remember_term
from rota._store.databases.opening import Database, connect, upgrade
from rota._store.databases.postgres import Postgres
from rota._store.databases.soundness import DamageWatch
from rota._store.databases.versions import refuse_newer, version_of
from rota._store.errors import DeposedError, NewerSchemaError, StoreError
from rota._store.server_tokens import record_server_token
from rota._store.store import Store

logger = logging.getLogger(__name__)

_LOOK_SECONDS = 0.25
_LONGEST_COUNTED_LOOK = 1.0  # a slower one says that the database stalled, which silences the leader too
_FAREWELL_SECONDS = 5.0


class Leadership:
    """Enter it while holding the home's claim. Leaving it raises a StoreError if the database was lost."""

    def __init__(self, home: Home, asked: str | None) -> None:
        self._home = home
        self.database = chosen_database(home, asked)
        _refuse_to_forget_jobs(home, self.database)
        self.store = Store(engine := connect(self.database))
        self._beaten_at = 0.0
        self._heart = threading.Thread(target=self._keep_beating, name="beat", daemon=True)
        self._leaving = threading.Event()
        self._loss: StoreError | None = None  # another server has taken the database over, or it is damaged
        self._on_lost: Callable[[], object] = lambda: None
        self._watch = (
            None if isinstance(self.database, Postgres) else DamageWatch(engine, self.database.path, self._lose)
        )

    def __enter__(self) -> "Leadership":
        return self

    def __exit__(self, *_: object) -> None:
        self._on_lost = lambda: None
        self._leaving.set()
        if self._heart.is_alive():
            self._heart.join(_FAREWELL_SECONDS)
        if self._watch:
            self._watch.close()
        self.store.close()
        if self._loss:
            raise self._loss from None

    @property
    def is_held(self) -> bool:
        """False once a standby may have taken over, whether or not this server could hear of that."""
        if not isinstance(self.database, Postgres):
            return True
        return not self._loss and time.monotonic() - self._beaten_at < terms.SILENCE_SECONDS

    def when_lost(self, callback: Callable[[], object]) -> None:
        self._on_lost = callback
        if self._loss:
            callback()

    def take(self, shares_nodes: bool) -> bool:
        """Lead, or return False if another server may be doing so. `shares_nodes`: both reach them over Ray."""
        pulse = self._pulse()
        earlier = self.store.last_setup()
        # The home's claim proves that its own last server is dead, and an SQLite file has no other.
        free = not isinstance(self.database, Postgres) or pulse.term in (0, last_term(self._home))
        was_many = shares_nodes if earlier is None else earlier.get("many_machines")
        if not free and not (shares_nodes and was_many):
            self._refuse_to_share(bool(was_many))
            free, pulse = True, self._pulse()
        remember_database(self._home, self.database)
        if free or pulse.vacant:
            with suppress(_RivalError):
                self._lead(pulse)
                return True
            if not shares_nodes:
                raise RotaError(f"Another server has just taken {self.database}.")
        self._record_token()
        return False

    def wait_to_take(self, give_up: threading.Event) -> bool:
        """Lead as soon as the leader lets go or falls silent. False if told to give up first."""
        seen, silence, looked_at, outage = None, 0.0, time.monotonic(), False
        while not give_up.wait(_LOOK_SECONDS):
            try:
                pulse = self._pulse()
            except NewerSchemaError:
                raise
            except StoreError as error:
                if not outage:
                    logger.warning("%s Still standing by.", error)
                seen, outage = None, True  # the leader gets its full time to reconnect
                continue
            elapsed, looked_at, outage = time.monotonic() - looked_at, time.monotonic(), False
            silence = silence + min(elapsed, _LONGEST_COUNTED_LOOK) if pulse == seen else 0.0
            seen = pulse
            if pulse.vacant or silence >= terms.SILENCE_SECONDS:
                with suppress(_RivalError):
                    self._lead(pulse)
                    logger.info("Taking over: the leader has %s.", "stopped" if pulse.vacant else "fallen silent")
                    return True
        return False

    def _pulse(self) -> terms.Pulse:
        with self.store.transaction() as connection:
            refuse_newer(version_of(connection), f"The database {self.database}")
            return terms.read_pulse(connection)

    def _lead(self, seen: terms.Pulse) -> None:
        self._beaten_at = time.monotonic()
        try:
            with self.store.transaction() as connection:
                term = terms.take_over(connection, seen, floor=last_term(self._home))
        except StoreError as error:
            if not isinstance(self.database, Postgres):
                raise
            logger.warning("Could not take over. %s", error)
            term = None
        if term is None:
            raise _RivalError
        self.store.term = term
        remember_term(self._home, term)
        if isinstance(self.database, Postgres):
            self._heart.start()
        with self.store.transaction() as connection:
            upgrade(connection, self._home.backups)  # only now, as an older server was using the tables
        # A database that is new, or from a backup, would give new jobs the ids, and so the results, of old ones.
        self.store.skip_job_ids(through=highest_job_in(self._home.runs))
        self._record_token()

    def _record_token(self) -> None:
        if isinstance(self.database, Postgres):
            record_server_token(self.store, self._home)

    def _refuse_to_share(self, was_many: bool) -> None:
        """A server without Ray finds its jobs in its own home, so it can take over from no other."""
        if has_live_server(self.database):
            advice = (
                "To stand by for it, add --ray-address."
                if was_many
                else "It runs jobs on its own machine, so no server can stand by for it."
            )
            raise InputError(f"Another server is using {self.database}. {advice}")
        running = self.store.running_ids()
        if running and not any(any(self._home.runs.glob(f"{job}.*")) for job in running):
            where = "on many machines: add --ray-address" if was_many else "from another ROTA_HOME: start it there"
            raise InputError(f"The last server of {self.database} left {listed_jobs(running)} running {where}.")

    def _lose(self, error: StoreError) -> None:
        logger.error("%s", error)
        self._loss = error
        self._on_lost()

    def _keep_beating(self) -> None:
        outage = False
        while not self._leaving.wait(terms.BEAT_SECONDS):
            began = time.monotonic()
            try:
                with self.store.transaction() as connection:
                    terms.beat(connection)
            except DeposedError as error:
                self._lose(error)
                return
            except StoreError as error:
                if not outage:
                    logger.error("%s Jobs keep running, and nothing starts until it is back.", error)
                outage = True
            else:
                if outage:
                    logger.info("The database is back.")
                self._beaten_at, outage = began, False
        with suppress(StoreError), self.store.transaction() as connection:
            terms.let_go(connection)  # so that a standby need not wait


class _RivalError(Exception):
    """The database could not be taken: most likely, another server was quicker."""


def _refuse_to_forget_jobs(home: Home, database: Database) -> None:
    if database.exists():
        return
    last = last_database(home)
    if str(last) != str(database) and counters_in(last).get("job"):
        raise InputError(
            f"The database {database} is empty, and this home's jobs are in {last}. Move them with `rota backup FILE` "
            "and `rota restore FILE --database URL`, or start afresh in another ROTA_HOME."
        )
    if highest_job_in(home.runs):
        raise RotaError(
            f"The database {database} is {'empty' if isinstance(database, Postgres) else 'missing'}, though jobs "
            f"have run here. Restore it from a backup, or move {home.path} aside to start afresh."
        )
