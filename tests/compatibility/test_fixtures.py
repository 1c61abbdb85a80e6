"""What each released version wrote still opens, whole. A failure here is mended in Rota, never in a fixture."""

import hashlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest
import sqlalchemy as sa

from rota._home import Home
from rota._slurm.commands import NAMES
from rota._slurm.commands import folder as stand_ins
from rota._store.databases.opening import open_database
from rota._store.databases.postgres import Postgres
from rota._store.databases.restoring import restore_for
from rota._store.schema import metadata
from rota.ensemble import Executor
from tests.compatibility import readings
from tests.support.runs import PATIENCE

VERSIONS = sorted(path.name for path in readings.FIXTURES.iterdir() if path.is_dir())
PLANS = ("served maintenance", "served nodes", "served budgets/tree", "served budgets/changes")

pytestmark = pytest.mark.parametrize("version", VERSIONS)


@pytest.fixture
def copy(version, tmp_path):
    """Its `home` is that of the fixture `live`."""
    return readings.unpacked(readings.FIXTURES / version, tmp_path)


def lost(expected, found, place=""):
    """Where `found` lacks something or has it otherwise. It may have more keys."""
    if isinstance(expected, dict) and isinstance(found, dict):
        return [each for key in expected for each in lost(expected[key], found.get(key, ...), f"{place}/{key}")]
    if isinstance(expected, list) and isinstance(found, list) and len(expected) == len(found):
        return [
            each for at, pair in enumerate(zip(expected, found, strict=True)) for each in lost(*pair, f"{place}/{at}")
        ]
    is_same = found == pytest.approx(expected, rel=1e-12) if type(expected) is float else found == expected
    return [] if is_same else [f"{place}: {expected!r} became {found!r}"]


def lost_from(copy, part, found, but=()):
    everything = json.loads((copy / "expected.json").read_text())
    expected = {key: value for key, value in everything.items() if key.startswith(part) and key not in but}
    assert expected
    return lost(expected, {f"{part} {key}": value for key, value in found.items()})


def test_no_fixture_has_been_changed(version):
    sums = readings.checksums(readings.FIXTURES / version)
    assert sums == (readings.FIXTURES / version / "SHA256SUMS").read_text()
    assert f"{hashlib.sha256(sums.encode()).hexdigest()}  {version}/SHA256SUMS\n" in readings.RELEASED.read_text()


def test_every_file_reads_as_it_did(copy):
    found = readings.files(copy)
    assert lost_from(copy, "files", found) == []
    found["card"]["held"][0][2] = "another job"
    del found["login"]["token"]
    assert len(lost_from(copy, "files", found)) == 2


def test_a_server_takes_up_the_home_and_runs_what_was_waiting(copy, live):
    facts = readings.facts_of(copy)
    jobs = facts["jobs"]
    live("up", "--detach")
    come_to_pass = PLANS if time.time() > facts["later"] else ()
    assert lost_from(copy, "served", readings.served(live, facts), but=come_to_pass) == []
    assert live.client.job(jobs["outlives the server"]).state == "completed"
    assert live.log(jobs["completed"]) == "héllo\n"

    live.client.unpause()
    assert live.client.wait(jobs["dependent"], PATIENCE).state == "completed"
    assert live.log(jobs["waiting"]) == f"hi {len('not a real secret')}\n"
    tasks = live.client.wait_array(jobs["array"], PATIENCE).tasks
    assert [live.log(task.id) for task in tasks] == ["task 0\n", "task 1\n"]
    assert [job.name for job in live.client.queue()] == ["held"]


def test_the_database_restores_into_postgres_row_for_row(copy, postgres):
    def rows(engine):
        with engine.connect() as connection:
            found = {name: connection.execute(sa.select(table)).all() for name, table in metadata.tables.items()}
        engine.dispose()
        return {name: sorted(map(repr, each)) for name, each in found.items() if name != "counters"}  # a restore's term

    url = postgres.new_database()
    restore_for(Home(copy / "other"), copy / "home/rota.db", url, replace=False)
    in_sqlite = rows(open_database(copy / "home/rota.db"))
    assert rows(Postgres(url).engine()) == in_sqlite
    assert len(in_sqlite["jobs"]) == len(readings.facts_of(copy)["jobs"]) + 1  # the array has two


def test_a_half_done_ensemble_runs_only_the_rest(copy, live):
    live.folder = copy / "ensemble"
    live.write("ran")
    live.write("go")
    live("ensemble", "run", "commands.txt", "--workers", 1, "--journal", "commands.journal")
    assert sorted((live.folder / "ran").read_text().split()) == ["4", "5", "6"]
    output = live("ensemble", "output", "--of", "commands.journal").stdout
    assert re.findall(r"output of (\d)", output) == list("123456")


def test_the_results_of_python_calls_come_back_from_their_journal(copy):
    with Executor(workers=1, journal=copy / "ensemble/calls.journal") as executor:
        results = [executor.submit(os.urandom, size).result().hex() for size in (8, 9)]
    assert results == json.loads((copy / "ensemble/calls.json").read_text())


def test_a_mig_run_resumes_from_its_logbook(copy, live):
    live.write("go")
    run = live.json("mig", "run", copy / "mig/tasks.csv", "--emulate", "A100", "--logs", copy / "mig/logs", "--resume")
    assert [task["state"] for task in run["tasks"]] == ["skipped", "succeeded"]


def test_what_was_installed_in_a_shell_is_still_known(copy):
    script = f". {copy}/completion.bash; COMP_LINE='rota resu' COMP_POINT=9 _rota_complete \"$0\" resu; echo $COMPREPLY"
    rota = Path(sys.executable).with_name("rota")
    assert subprocess.check_output(["bash", "-c", script, rota], text=True) == "resubmit\n"
    assert stand_ins.uninstall(copy / "slurm-bin") == list(NAMES)
