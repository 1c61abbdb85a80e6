"""The audit log's table. Only `retention.events` deletes from it."""

from dataclasses import replace

import sqlalchemy as sa

from rota._api.users import AuditEntry, AuditFilter, AuditPage
from rota._plain import from_plain
from rota._store.horizons import Kind, read_horizon
from rota._store.rows import audit_row
from rota._store.schema import audit
from rota._store.store import Store


class AuditLog:
    def __init__(self, store: Store) -> None:
        self._store = store

    def add(self, entry: AuditEntry) -> AuditEntry:
        """The entry, with the id that it was given."""
        row = audit_row(entry)
        with self._store.transaction() as connection:
            return replace(entry, id=connection.execute(audit.insert().returning(audit.c.id), row).scalar_one())

    def amend(self, entry: AuditEntry) -> None:
        row = {"target": entry.target, "detail": entry.detail, "outcome": entry.outcome}
        with self._store.transaction() as connection:
            connection.execute(audit.update().where(audit.c.id == entry.id), row)

    def page(self, wanted: AuditFilter, before: int | None, limit: int) -> AuditPage:
        query = sa.select(audit).order_by(audit.c.id.desc()).limit(limit + 1)
        if before is not None:
            query = query.where(audit.c.id < before)
        if wanted.user:
            query = query.where(audit.c.user == wanted.user)
        if wanted.action:
            query = query.where(audit.c.action.icontains(wanted.action, autoescape=True))
        if wanted.target:
            query = query.where((" " + audit.c.target + " ").icontains(f" {wanted.target} ", autoescape=True))
        if wanted.since is not None:
            query = query.where(audit.c.at >= wanted.since)
        if wanted.until is not None:
            query = query.where(audit.c.at < wanted.until)
        with self._store.transaction() as connection:
            found = [from_plain(AuditEntry, row) for row in connection.execute(query).mappings()]
            horizon = read_horizon(connection, Kind.AUDIT).at
        return AuditPage(
            tuple(found[:limit]),
            next=found[limit - 1].id if len(found) > limit else None,
            pruned_until=horizon if horizon > max(wanted.since or 0, 0) else None,
        )
