import sys

import pytest

import rota

HEAVY = {"alembic", "fastapi", "numpy", "plotly", "pydantic", "rich", "sqlalchemy", "starlette", "uvicorn", "yaml"}


@pytest.mark.parametrize("command", ["--help", "queue"])
def test_quick_commands_import_nothing_heavy(lab, command):
    lab.submit("sleep", "60")
    report = lab(command, PYTHONPROFILEIMPORTTIME="1").stderr
    imported = {line.rpartition("|")[2].strip() for line in report.splitlines()}
    assert "typer" in imported
    assert not imported & {*HEAVY, "rota._server", "rota._store"}


def test_it_also_runs_as_a_module(live):
    live.program = [sys.executable, "-m", "rota"]
    assert live("--version").stdout == f"rota {rota.__version__}\n"
