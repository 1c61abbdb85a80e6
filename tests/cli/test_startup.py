import subprocess
import sys

import pytest

import rota
from rota._cli import main
from rota._cli.commands import COMMANDS

HEAVY = {"alembic", "fastapi", "numpy", "plotly", "pydantic", "rich", "sqlalchemy", "starlette", "uvicorn", "yaml"}


@pytest.mark.parametrize("command", ["--help", "queue"])
def test_quick_commands_import_nothing_heavy(lab, command):
    lab.submit("sleep", "60")
    report = lab(command, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {*HEAVY, "rota._server", "rota._store"}


def test_a_command_loads_no_other():
    script = "import sys, rota._cli; rota._cli.app_for('queue'); print(*sys.modules)"
    loaded = set(
        subprocess.run([sys.executable, "-c", script], check=True, capture_output=True, text=True).stdout.split()
    )
    modules = {"rota._cli." + entry.target.rpartition(".")[0] for entry in COMMANDS.values()}
    assert loaded & modules == {"rota._cli.jobs.queue"}


@pytest.mark.parametrize("group", ["ensemble", "size"])
def test_a_group_alone_lists_its_commands(group, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["rota", group])
    with pytest.raises(SystemExit) as ended:
        main()
    assert not ended.value.code
    assert "Commands:" in capsys.readouterr().out


def test_it_also_runs_as_a_module(live):
    live.program = [sys.executable, "-m", "rota"]
    assert live("--version").stdout == f"rota {rota.__version__}\n"
