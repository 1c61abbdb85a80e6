import json
import os
import resource
import shutil
import socket
import sqlite3
import ssl
import subprocess
import tempfile
import threading
import time
from contextlib import closing
from importlib import metadata
from pathlib import Path
from types import SimpleNamespace

import pytest

from rota import _doctor
from rota._doctor import certificates, client, home, installation
from rota._doctor.findings import Status
from rota._home import Home
from rota._ray import keeper
from rota._ray.plans import Plan, Role
from rota._slurm.commands import folder
from rota._store.databases.opening import connect, open_database
from rota._store.databases.postgres import Postgres
from tests.support.certificates import certificate, needs_openssl
from tests.support.nvml import Card
from tests.support.people import open_folder
from tests.support.postgres import PASSWORD


def said(path, status=Status.PROBLEM, config=None):
    """By check, each message with its fix."""
    found = {}
    for finding in _doctor.examine(Home(path), config):
        assert finding.fix or finding.status is not Status.PROBLEM
        if finding.status is status:
            found[finding.check] = f"{found.get(finding.check, '')}{finding.message} FIX {finding.fix}\n"
    return found


def contents(folder):
    return {path: path.is_file() and (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*")}


@pytest.fixture(scope="module")
def _empty_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("database") / "rota.db"
    open_database(path).dispose()
    return path


@pytest.fixture
def stopped(tmp_path, _empty_database):
    """The home of a server that is not running."""
    (tmp_path / "home").mkdir(mode=0o700)
    shutil.copy(_empty_database, tmp_path / "home")
    return tmp_path / "home"


def test_a_fresh_machine_with_no_gpu_is_fine_and_is_left_as_it_was(live):
    report = live.json("doctor")
    assert report["ok"]
    assert [each["status"] for each in report["findings"] if each["check"] == "gpus"] == ["note"]
    assert not live.home.path.exists()


def test_a_running_server_is_found_sound(lab):
    assert said(lab.home.path) == {}
    assert "cluster" not in said(lab.home.path, Status.NOTE)
    fine = said(lab.home.path, Status.OK)
    assert "2 nodes and 8 emulated GPUs" in fine["server"]
    assert "passes the full check" in fine["database"]


def test_a_wrong_token_project_clock_or_version_is_told(lab, tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_URL", lab.home.address().url)
    monkeypatch.setenv("ROTA_TOKEN", "a-wrong-token")
    assert "refused the token" in said(tmp_path)["server"]
    monkeypatch.setenv("ROTA_TOKEN", lab.home.token())
    monkeypatch.setenv("ROTA_PROJECT", "visoin")
    monkeypatch.setattr(client, "time", SimpleNamespace(time=lambda: time.time() + 3630))
    monkeypatch.setattr("rota.__version__", "9.9")
    problems = said(tmp_path)
    assert list(problems) == ["server"]
    assert "clock is 1h" in problems["server"]
    assert "Did you mean 'vision'?" in problems["server"]
    assert "this is 9.9" in said(tmp_path, Status.NOTE)["server"]


def test_a_server_out_of_reach_is_a_problem_and_no_secret_is_printed(live):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://ada:hunter2@127.0.0.1:{closed.getsockname()[1]}"
        shown = live("doctor", status=1, ROTA_URL=url, ROTA_TOKEN="my-own-token", ROTA_PROJECT="my-own-token").stdout
    assert "No answer from the server at http://***@127.0.0.1" in shown
    assert "Found 1 problem." in shown
    assert "hunter2" not in shown
    assert "my-own-token" not in shown


@pytest.mark.parametrize("crashed", [False, True])
def test_a_stopped_servers_home_is_only_read(stopped, tmp_path, crashed):
    if crashed:  # its last commit is still in the log beside it
        with closing(sqlite3.connect(stopped / "rota.db", isolation_level=None)) as writer:
            writer.execute("UPDATE alembic_version SET version_num = '9999'")
            stopped = shutil.copytree(stopped, tmp_path / "crashed")
    before = contents(stopped)
    assert ("newer Rota" in said(stopped).get("database", "")) == crashed
    assert contents(stopped) == before


def test_an_index_that_disagrees_with_its_table_is_found(stopped):
    with closing(sqlite3.connect(stopped / "rota.db")) as database, database:
        database.execute("INSERT INTO allocations VALUES (1, 5.0, '{}')")
        database.execute("PRAGMA writable_schema = ON")
        database.execute("UPDATE sqlite_master SET sql = replace(sql, '(at)', '(id)') WHERE name = 'ix_allocations_at'")
    with closing(sqlite3.connect(stopped / "rota.db")) as database:
        assert database.execute("PRAGMA quick_check").fetchall() == [("ok",)]
    assert "missing from index ix_allocations_at" in said(stopped)["database"]


def test_every_check_goes_on_in_a_home_full_of_rubbish(stopped):
    (stopped / "nodes/n1").mkdir(parents=True)
    (stopped / "ray").mkdir()
    for name in ("rota.db", "login.json", "listen.json", "token", "port", "ray/engine.json"):
        (stopped / name).write_bytes(b"\xff rubbish")
    assert set(said(stopped)) == {"database", "listening", "server", "ray"}
    assert "open-files" in said(stopped, Status.OK)


def test_a_check_that_hangs_or_cannot_be_loaded_holds_up_no_other(tmp_path, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(home, "disk", lambda _site: [release.wait()])
    hanging, missing = _doctor._Check("disk", "home.disk", patience=0.01), _doctor._Check("gone", "gone.check")
    monkeypatch.setattr(_doctor, "CHECKS", (hanging, missing, _doctor._Check("home", "home.folder")))
    problems = said(tmp_path / "file" / "home")
    release.set()
    assert "did not end" in problems["disk"]
    assert "Install Rota again" in problems["gone"]


def test_postgres_is_checked_without_showing_its_password(postgres, tmp_path):
    url = postgres.new_database()
    connect(Postgres(url)).dispose()
    (tmp_path / "database-url").write_text(url)
    assert "answers, and has schema" in said(tmp_path, Status.OK)["database"]
    (tmp_path / "database-url").write_text(url + "-gone")
    found = said(tmp_path)["database"]
    assert "does not exist" in found
    assert PASSWORD[:6] not in found


def test_a_home_that_others_can_read_or_write_or_that_is_a_file(tmp_path):
    with open_folder() as path:
        (path / "login.json").touch(0o644)
        path.chmod(0o777)
        found = said(path)["home"]
        assert f"chmod go= {path}/login.json" in found
        assert f"chmod go-w {path}" in found
    (tmp_path / "file").touch()
    assert "is not a folder" in said(tmp_path / "file" / "home")["home"]


@pytest.mark.skipif(os.geteuid(), reason="only root can give a folder away")
def test_another_accounts_home_is_a_problem(tmp_path):
    os.chown(tmp_path, 65534, -1)
    assert "belongs to user id 65534" in said(tmp_path)["home"]


def test_the_file_system_is_that_of_the_deepest_and_latest_mount(tmp_path):
    mounts = tmp_path / "mountinfo"
    rows = [("/", "ext4"), (r"/my\040homes", "autofs"), (r"/my\040homes", "nfs4"), ("/my", "xfs")]
    mounts.write_text("".join(f"1 1 0:1 / {point} rw shared:1 - {kind} source rw\n" for point, kind in rows))
    assert home.file_system_of(tmp_path.joinpath("/my homes/ada/.rota"), mounts) == "nfs4"
    assert home.file_system_of(tmp_path.joinpath("/mystery"), mounts) == "ext4"


def test_a_servers_home_on_nfs_or_a_full_disk_is_a_problem(stopped, monkeypatch):
    monkeypatch.setattr(home, "file_system_of", lambda _path: "nfs4")
    assert "local disk" in said(stopped)["disk"]
    monkeypatch.setattr(os, "statvfs", lambda _path: os.statvfs_result((4096, 4096, 100, 1, 1, 0, 0, 0, 0, 255)))
    assert "nearly out of space" in said(stopped)["disk"]


def test_a_port_that_is_taken_is_a_problem(stopped):
    with socket.create_server(("127.0.0.1", 0)) as other:
        Home(stopped).choose_port(other.getsockname()[1])
        assert "Address already in use" in said(stopped)["listening"]
    assert "is free" in said(stopped, Status.OK)["listening"]


@needs_openssl
def test_a_certificate_that_ends_soon_is_a_note_and_then_a_problem(stopped, monkeypatch):
    cert, key = certificate(stopped, "server", "DNS:localhost")
    (stopped / "listen.json").write_text(json.dumps({"format": 1, "certificate": str(cert), "key": str(key)}))
    end = subprocess.check_output(["openssl", "x509", "-in", cert, "-noout", "-enddate"], text=True)
    end = ssl.cert_time_to_seconds(end.strip().removeprefix("notAfter="))
    assert certificates.expiry(ssl.PEM_cert_to_DER_cert(cert.read_text())) == end
    assert "expires on" in said(stopped, Status.NOTE)["listening"]
    monkeypatch.setattr(certificates, "time", SimpleNamespace(time=lambda: end + 1))
    assert "expired on" in said(stopped)["listening"]


@needs_openssl
def test_a_tls_key_that_other_accounts_can_read_is_a_problem(stopped):
    with tempfile.TemporaryDirectory(dir="/tmp") as open_to_all:  # pytest's folders are private
        Path(open_to_all).chmod(0o755)
        cert, key = certificate(Path(open_to_all), "server", "DNS:localhost")
        (stopped / "listen.json").write_text(json.dumps({"format": 1, "certificate": str(cert), "key": str(key)}))
        key.chmod(0o644)
        assert f"able to read {key}" in said(stopped)["listening"]
        key.chmod(0o600)
        assert "listening" not in said(stopped)


def test_a_cluster_files_programs_are_looked_for_and_never_run(tmp_path):
    for name, mode, text in (("plain.sh", 0o644, "#!/bin/sh\n"), ("dos.sh", 0o755, "#!/bin/sh\r\n")):
        (tmp_path / name).touch(mode)
        (tmp_path / name).write_text(text)
    config = tmp_path / "cluster.yaml"
    config.write_text(
        f"""
        health:
          checks: {{a: ./plain.sh --key hunter2, b: [./dos.sh], c: "touch {tmp_path}/ran", d: "if hunter2"}}
          repair: [no-such-program, hunter2]
          notify: ["mail --key hunter2"]
        jobs: {{scratch: /no/scratch, before: /no/before.sh}}
        containers: {{runtime: podman, command: [no-podman]}}
        """
    )
    found = said(tmp_path / "home", config=config)["cluster"]
    expected = ["chmod +x", "endings of Windows", "d is not valid bash", "no-such-program is not on PATH", "each word"]
    expected += ["no file /no/before.sh", "made in /no/scratch", "no no-podman"]
    assert [each for each in expected if each not in found] == []
    assert len(found.splitlines()) == len(expected)
    assert "hunter2" not in found
    assert not (tmp_path / "ran").exists()
    config.write_text("polcy: {}")
    assert "Did you mean 'policy'?" in said(tmp_path / "home", config=config)["cluster"]


def test_gpus_are_set_beside_the_cluster_file(live, nvml):
    del live.env["CUDA_VISIBLE_DEVICES"]
    config = live.write("cluster.yaml", "nodes: [{names: n1, gpus: 2, gpu_type: H100}]")
    cards = nvml.environment(Card("GPU-a"), Card("GPU-b", status=15))
    findings = json.loads(live("doctor", "--json", "--config", config, status=1, **cards).stdout)["findings"]
    problems = [(each["check"], each["message"]) for each in findings if each["status"] == "problem"]
    assert problems[0] == ("gpus", "GPU 1 cannot be used: it has fallen off the bus.")
    assert problems[1][0] == "cluster"
    assert "2 GPUs, but this machine has 1" in problems[1][1]


def test_a_node_needs_its_head_a_private_token_and_the_ray_that_it_started_with(tmp_path, monkeypatch):
    (node := tmp_path / "nodes" / "n1").mkdir(parents=True)
    (token := tmp_path / "ray-token").write_text("x" * 32)
    token.chmod(0o644)
    installed = metadata.version
    monkeypatch.setattr(metadata, "version", lambda name: "2.9.0" if name == "ray" else installed(name))
    assert "n1 is not running" in said(tmp_path, Status.NOTE)["ray"]
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        plan = Plan(Role.NODE, str(node), *closed.getsockname(), str(token), ray_version="2.8.0")
        with keeper._claim(plan):
            problems = said(tmp_path)
    for expected in ("started with Ray 2.8.0", "No Ray head answers", f"chmod 600 {token}"):
        assert expected in problems["ray"]
    assert "and 2.9.0 is installed" in problems["python"]


def test_users_whose_account_is_missing_and_a_low_limit_on_files_are_problems(stopped, monkeypatch):
    with closing(sqlite3.connect(stopped / "rota.db")) as database, database:
        database.execute("INSERT INTO users VALUES ('ada', 'no-such-account', NULL, 0, 0, NULL)")
    monkeypatch.setattr(resource, "getrlimit", lambda _which: (100, 100))
    problems = said(stopped)
    assert "jobs of ada cannot start: there is no account" in problems["accounts"]
    assert "ulimit -n" in problems["open-files"]


def test_stand_ins_that_hide_slurm_or_have_lost_their_python(tmp_path, monkeypatch):
    (real := tmp_path / "real").mkdir()
    (real / "sbatch").touch(0o755)
    folder.install(tmp_path / "own")
    monkeypatch.setenv("PATH", f"{real}:{tmp_path}/own")
    assert "slurm" not in said(tmp_path, Status.NOTE)
    monkeypatch.setenv("PATH", f"{tmp_path}/own:{real}")
    notes = said(tmp_path, Status.NOTE)
    assert f"hide {real}/sbatch" in notes["slurm"]
    assert "export PATH=" in notes["path"]
    monkeypatch.setattr(installation.sys, "executable", "/gone/python")
    folder.install(tmp_path / "own")
    assert "/gone/python, which is gone" in said(tmp_path)["slurm"]
