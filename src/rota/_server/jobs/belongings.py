"""What users keep on the server for their jobs: secrets and snapshots.

What changes them runs on the controller's thread, so that nothing is removed between a job's admission and its commit.
"""

import secrets
from collections.abc import Sequence
from dataclasses import replace
from pathlib import PurePosixPath

from rota._api.code import LARGEST_ARCHIVE, PART_SIZE, Code
from rota._api.request import JobRequest, check_nothing_reserved
from rota._api.secrets import MOST_SECRETS, NewSecret, Secret, check_secret_names, check_secret_value
from rota._errors import InputError, NotFoundError
from rota._model.retention import RetentionSettings
from rota._model.units import format_memory, listed_jobs
from rota._store.archives import Archives, archive_owners
from rota._store.secrets import Secrets, removed_owners, unfinished_programs
from rota._store.store import Store
from rota._supervisor.code.preparation import COPIES

ROOM_FOR_EACH_USER = 2 << 30
_KEPT_INCOMPLETE = 3600.0
_MOST_ARCHIVES = 10_000


class Belongings:
    def __init__(self, store: Store, owner: str) -> None:
        self._store, self._owner = store, owner
        self._secrets = Secrets(store, owner)
        self.archives = Archives(store, owner)

    def secrets(self) -> tuple[Secret, ...]:
        needed = self._secrets.jobs_by_name()
        return tuple(Secret(name, at, tuple(needed.get(name, ()))) for name, at in self._secrets.times_set().items())

    def set_secret(self, new: NewSecret, now: float) -> Secret:
        check_secret_names([new.name])
        check_nothing_reserved([new.name])
        check_secret_value(new.value)
        if len(self._secrets.times_set().keys() | {new.name}) > MOST_SECRETS:
            raise InputError(f"You have {MOST_SECRETS} secrets, which is the most. Remove one first.")
        self._secrets.set(new.name, new.value, now)
        return self._secret(new.name)

    def remove_secret(self, name: str) -> Secret:
        if (secret := self._secret(name)).jobs:
            raise InputError(
                f"{name} is still needed by {listed_jobs(secret.jobs)}. "
                f"Wait or cancel, or give later attempts another value with `rota secret set {name}`."
            )
        self._secrets.remove([name])
        return secret

    def secret_values(self, names: Sequence[str]) -> dict[str, str]:
        """An unknown name is not quoted, as it may be a value that was given by mistake."""
        values = self._secrets.values(names)
        for place, name in enumerate(names, 1):
            if name not in values:
                which = "The secret that the job names" if len(names) == 1 else f"Secret {place} of the job's"
                raise InputError(f"{which} is not one of yours. {self._choice()}")
        return values

    def drop_unneeded_secrets(self) -> None:
        self._secrets.remove(self._secrets.times_set().keys() - self._secrets.jobs_by_name().keys())

    def code_for(self, request: JobRequest, job_id: int) -> Code | None:
        """With the folder that the job's snapshot is to be unpacked to."""
        code = request.code
        if code is None or code.snapshot is None:
            if request.snapshot:
                raise InputError("A snapshot must first be uploaded, and named in code.snapshot. rota.Client does so.")
            return code
        archive = self.archives.find(code.snapshot.digest)
        if archive is None or not archive.complete:
            raise InputError(
                f"The server has no snapshot {code.snapshot.digest[:12]} of yours. It keeps one after its last "
                "job for as long as the cluster's retention.snapshots. Take a new one with --snapshot."
            )
        # Another server, or a restored database, may give out the same id.
        copy = PurePosixPath(code.root, COPIES, f"{job_id}-{secrets.token_hex(3)}")
        return replace(code, snapshot=replace(code.snapshot, size=archive.size, copy=str(copy)))

    def take_part(self, digest: str, size: int, offset: int, data: bytes, now: float) -> bool:
        """Whether the archive was whole already."""
        if not 0 < size <= LARGEST_ARCHIVE:
            raise InputError(f"A snapshot's archive can be {format_memory(LARGEST_ARCHIVE)} at most.")
        if offset % PART_SIZE or not 0 <= offset < size or len(data) != min(PART_SIZE, size - offset):
            raise InputError(f"An archive is sent in parts of {PART_SIZE:,} bytes, of which only the last is shorter.")
        archive = self.archives.find(digest)
        if archive and archive.complete:
            self.archives.mark_used([digest], now)
            return True
        if archive is None or archive.size != size:
            self.archives.remove(digest)
            self._make_room(size)
            self.archives.begin(digest, size, now)
        self.archives.add_part(digest, offset, data)
        return False

    def drop_unneeded_archives(self, now: float, kept_for: float) -> None:
        self.archives.mark_used(self._digests_in_use(), now)
        for archive in self.archives.all():
            if now - archive.used_at > (kept_for if archive.complete else _KEPT_INCOMPLETE):
                self.archives.remove(archive.digest)

    def _make_room(self, size: int) -> None:
        kept = self.archives.all()
        excess, too_many = sum(each.size for each in kept) + size - ROOM_FOR_EACH_USER, len(kept) + 1 - _MOST_ARCHIVES
        if excess <= 0 and too_many <= 0:
            return
        in_use, doomed = self._digests_in_use(), []
        for archive in kept:
            if archive.digest not in in_use and (excess > 0 or too_many > 0):
                doomed.append(archive.digest)
                excess, too_many = excess - archive.size, too_many - 1
        if excess > 0 or too_many > 0:
            raise InputError(
                f"Your unfinished jobs' snapshots fill your room on the server ({format_memory(ROOM_FOR_EACH_USER)}, "
                f"or {_MOST_ARCHIVES:,} of them). Wait for some to end, or leave large files out."
            )
        for digest in doomed:
            self.archives.remove(digest)

    def _digests_in_use(self) -> set[str]:
        codes = (program.code for program in unfinished_programs(self._store, self._owner).values())
        return {code.snapshot.digest for code in codes if code and code.snapshot}

    def _secret(self, name: str) -> Secret:
        if (found := next((each for each in self.secrets() if each.name == name), None)) is None:
            raise NotFoundError(f"You have no secret of that name. {self._choice()}")
        return found

    def _choice(self) -> str:
        names = ", ".join(self._secrets.times_set()) or "none"
        return f"You have {names}. Add one with `rota secret set NAME`."


def tidy(store: Store, now: float, retention: RetentionSettings) -> None:
    """Remove the snapshots that nobody has used lately, and the secrets of removed users whose jobs have ended."""
    for owner in archive_owners(store):
        Belongings(store, owner).drop_unneeded_archives(now, retention.snapshots)
    drop_secrets_of_removed(store)


def drop_secrets_of_removed(store: Store) -> None:
    for owner in removed_owners(store):
        Belongings(store, owner).drop_unneeded_secrets()
