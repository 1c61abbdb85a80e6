"""How long the server keeps secrets and snapshots, and for whom."""

import hashlib
import os

import pytest

from rota._api.code import PART_SIZE, Code, Snapshot
from rota._api.secrets import NewSecret
from rota._errors import InputError
from rota._model.retention import RetentionSettings
from rota._server.jobs import belongings
from rota._server.jobs.belongings import Belongings, tidy
from rota._store.databases.backups import back_up
from rota._store.databases.sqlite import SqliteFile
from tests.support.control import ADA


def upload(control, owner=ADA.name, size=100):
    data, own = os.urandom(size), Belongings(control.store, owner)
    digest = hashlib.sha256(data).hexdigest()
    for offset in range(0, size, PART_SIZE):
        own.take_part(digest, size, offset, data[offset : offset + PART_SIZE], control.now)
    own.archives.mark_complete(digest)
    return digest


def submit(control, digest):
    return control.submit(snapshot=True, folder="/repo", code=Code("/repo", snapshot=Snapshot(digest, 0, 1)))


def kept(control):
    return {archive.digest for archive in Belongings(control.store, ADA.name).archives.all()}


def test_a_backup_has_snapshots_and_secrets(control, database, control_on, tmp_path):
    digest = upload(control, size=PART_SIZE + 1)
    Belongings(control.store, ADA.name).set_secret(NewSecret("KEY", "pass\udcff"), 0)
    back_up(database, tmp_path / "backup.db")
    restored = Belongings(control_on(SqliteFile(tmp_path / "backup.db")).store, ADA.name)
    assert restored.archives.is_intact(digest, PART_SIZE + 1)
    assert restored.secret_values(["KEY"]) == {"KEY": "pass\udcff"}


def test_another_users_snapshot_or_secret_is_as_if_it_did_not_exist(control):
    Belongings(control.store, "bob").set_secret(NewSecret("KEY", "hunter2"), 0)
    with pytest.raises(InputError, match="has no snapshot"):
        submit(control, upload(control, "bob"))
    with pytest.raises(InputError, match=r"not one of yours\. You have none"):
        control.submit(secrets=["KEY"])


def test_a_snapshot_is_kept_while_a_job_needs_it_and_for_a_week_more(control):
    used, _unused = upload(control), upload(control)
    job = submit(control, used)
    retention = RetentionSettings(snapshots=1000)
    tidy(control.store, later := control.now + 2000, retention)
    control.end(job)
    tidy(control.store, later + 999, retention)
    assert kept(control) == {used}
    tidy(control.store, later + 1001, retention)
    assert kept(control) == set()


def test_a_user_who_runs_out_of_room_loses_only_snapshots_that_no_job_needs(control, monkeypatch):
    monkeypatch.setattr(belongings, "ROOM_FOR_EACH_USER", 250)
    first, _unused = upload(control), upload(control)
    submit(control, first)
    submit(control, third := upload(control))
    with pytest.raises(InputError, match="fill your room"):
        upload(control)
    assert kept(control) == {first, third}
