from dataclasses import replace

from alembic import command, config

from rota._api.users import AuditEntry, AuditFilter, AuditOutcome, Token, User
from rota._store.audit import AuditLog
from rota._store.databases.opening import upgrade
from rota._store.schema import metadata
from rota._store.users import UserStore

ADA = User("ada", "ada-unix", "a", manages=("b",), member_of=("a",))

FIRST_TABLES = {
    *("counters", "jobs", "environments", "attempts", "allocations", "steps", "setups"),
    *("nodes", "node_changes", "node_health", "windows"),
}


def test_users_and_tokens_come_back_as_they_were_saved(control):
    store = UserStore(control.store)
    store.save([replace(ADA, member_of=("b",))], ("digest", Token(0, "ada", "laptop", 1.0, None)))
    store.save([ADA])
    assert store.read() == ({"ada": ADA}, {"digest": Token(1, "ada", "laptop", 1.0, None)})


def test_a_removed_users_tokens_stay_revoked_if_the_name_returns(control):
    store = UserStore(control.store)
    store.save([ADA], ("digest", Token(0, "ada", "", 1.0, None)))
    store.remove("ada", at=5.0)
    assert store.read()[0] == {}
    store.save([User("ada", "other")])
    assert store.read() == ({"ada": User("ada", "other")}, {"digest": Token(1, "ada", "", 1.0, None, revoked_at=5.0)})


def test_a_job_that_was_queued_before_launches_as_its_users_new_account(control):
    first, second = control.submit(gpus=8), control.submit(gpus=8)
    UserStore(control.store).save([ADA])
    control.end(first)
    assert control.executor.launched[second, 1].account == "ada-unix"


def test_the_audit_log_is_filtered_and_paged(control):
    log = AuditLog(control.store)
    changes = [("ada", "submit_job", "job 1"), ("bob", "cancel_job", "job 12"), ("ada", "drain_nodes", "n1 n2")]
    for number, (user, action, target) in enumerate(changes, 1):
        entry = log.add(AuditEntry(0, 10.0 * number, user, None, "", action, ""))
        log.amend(replace(entry, target=target, outcome=AuditOutcome.DONE))

    def found(**wanted):
        first = log.page(AuditFilter(**wanted), None, limit=2)
        rest = log.page(AuditFilter(**wanted), first.next, limit=2).entries if first.next else ()
        return [entry.id for entry in first.entries + rest]

    assert found() == [3, 2, 1]
    assert found(user="bob") == found(since=20, until=30) == [2]
    assert found(action="JOB") == [2, 1]
    assert (found(target="job 1"), found(target="n2")) == ([1], [3])
    assert found(action="%") == found(target="\0") == []


def test_a_database_from_before_there_were_users_is_upgraded_with_its_jobs(control_on, database, tmp_path):
    old = control_on(database)
    job = old.submit()
    with old.store.transaction() as connection:
        metadata.drop_all(connection, [table for table in metadata.sorted_tables if table.name not in FIRST_TABLES])
        connection.exec_driver_sql("ALTER TABLE attempts DROP COLUMN forfeit")
        for index in metadata.tables["jobs"].indexes:
            index.drop(connection)
        connection.exec_driver_sql("CREATE INDEX ix_jobs_state_id ON jobs (state, id)")
        settings = config.Config()
        settings.set_main_option("script_location", "rota._store:migrations")
        settings.attributes["connection"] = connection
        command.stamp(settings, "0001")
    with old.store.transaction() as connection:
        upgrade(connection, tmp_path / "backups")
    old.store.close()
    new = control_on(database)
    UserStore(new.store).save([ADA])
    assert (new.job(job).state, UserStore(new.store).read()[0]) == ("running", {"ada": ADA})
