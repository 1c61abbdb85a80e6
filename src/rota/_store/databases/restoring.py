"""Puts a backup in place of a database. What was there is kept, and no id or term goes backwards."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from rota._errors import InputError, RotaError
from rota._executors.folders import highest_job_in
from rota._executors.strays import stop_strays
from rota._home import Home
from rota._store.databases import terms
from rota._store.databases.backups import Contents, contents_of, counters_in, has_live_server, opened_backup
from rota._store.databases.choice import chosen_database, last_database, last_term, remember_database, remember_term
from rota._store.databases.copying import clone, drop_tables
from rota._store.databases.opening import Database, failing_as, new_backup_path
from rota._store.databases.postgres import Postgres, end_other_servers_transactions
from rota._store.databases.sqlite import SIDE_FILES, SqliteFile, built_aside
from rota._store.schema import attempts, setups

# With the old database lost, only the nodes know which ids were given out after the backup.
_IDS_SKIPPED_BLINDLY = 1_000_000


@dataclass(frozen=True, slots=True)
class Restored:
    into: str
    contents: Contents
    kept: Path | None  # what the home's database held before


def restore_for(
    home: Home, file: Path, asked: str | None, replace: bool, on_strays: Callable[[list[int]], None] = lambda _: None
) -> Restored:
    """Restore into the database asked for, and make that the home's. `on_strays` is told of jobs to be stopped."""
    target, last = chosen_database(home, asked), last_database(home)
    if home.claimed():
        raise RotaError(f"A server is running for {home.path}. Stop it first with `rota down`; its jobs keep running.")
    with home.claim(), opened_backup(file, home.path) as backup:
        _refuse_if_in_use(target, last, replace)
        known = [counters_in(target), counters_in(last)]
        for floors in (*known, {"job": highest_job_in(home.runs), "term": last_term(home)}):
            _raise_counters(backup, floors)
        if not any(each.get("job") for each in known) and _ran_on_many_machines(backup):
            _raise_counters(backup, {"job": terms.read_counters(backup)["job"] + _IDS_SKIPPED_BLINDLY})
        with failing_as(f"Cannot restore into {target}"):
            if isinstance(target, SqliteFile):
                kept = _into_sqlite(backup, target, home.backups)
            else:
                kept = _into_postgres(backup, target, home.backups)
        remember_database(home, target)
        remember_term(home, terms.read_pulse(backup).term)
        if isinstance(target, Postgres) and home.database.exists():  # left in place, it would pass for current
            moved = _set_aside(SqliteFile(home.database), home.backups)
            kept = kept or moved
        live = backup.execute(sa.select(attempts.c.job_id, attempts.c.number).where(attempts.c.ended_at.is_(None)))
        stop_strays(home.runs, {(row.job_id, row.number) for row in live}, on_strays)
        return Restored(str(target), contents_of(backup), kept)


def _refuse_if_in_use(target: Database, last: Database, replace: bool) -> None:
    for database in {str(each): each for each in (target, last)}.values():
        if isinstance(database, Postgres) and has_live_server(database):
            raise RotaError(f"A server is using {database}. Stop any standby, and then it, with `rota down`.")
    if target.exists() and not replace:
        raise InputError(f"The database {target} has data. Add --replace to restore over it; a copy is kept.")


def _into_sqlite(backup: sa.Connection, target: SqliteFile, keep_in: Path) -> Path | None:
    with built_aside(target.path) as copy:
        clone(backup, copy)
        kept = _set_aside(target, keep_in) if target.path.exists() else None
        for suffix in SIDE_FILES:  # SQLite would play a deleted database's log into this one
            Path(f"{target.path}{suffix}").unlink(missing_ok=True)
    return kept


def _into_postgres(backup: sa.Connection, target: Postgres, keep_in: Path) -> Path | None:
    """In one transaction, so that a failure leaves the target as it was."""
    kept = None
    if has_tables := target.exists():
        with target.transaction() as connection:
            end_other_servers_transactions(connection)
    with target.transaction() as connection:
        if has_tables:
            connection.exec_driver_sql("LOCK TABLE counters")  # which every server reads before it commits
            _raise_counters(backup, terms.read_counters(connection))
            kept = new_backup_path(keep_in, "replaced")
            with built_aside(kept) as copy:
                clone(connection, copy)
            drop_tables(connection)
        clone(backup, connection)
    return kept


def _set_aside(database: SqliteFile, keep_in: Path) -> Path:
    """Move the file as it is, damaged or not."""
    kept = new_backup_path(keep_in, "replaced")
    for suffix in ("", *SIDE_FILES):
        with suppress(FileNotFoundError):
            Path(f"{database.path}{suffix}").rename(f"{kept}{suffix}")
    return kept


def _raise_counters(backup: sa.Connection, floors: Mapping[str, int]) -> None:
    """Nodes remember jobs by their ids, and refuse a lower term than they have seen."""
    own = terms.read_counters(backup)
    for name in own.keys() & floors.keys():
        terms.set_counter(backup, name, max(own[name], floors[name]))
    terms.set_counter(backup, "term", terms.term_after(own.get("term", 0), floors.get("term", 0)))
    terms.let_go(backup)


def _ran_on_many_machines(backup: sa.Connection) -> bool:
    setup = backup.scalar(sa.select(setups.c.setup).order_by(setups.c.id.desc()).limit(1))
    return bool(setup and setup.get("many_machines"))
