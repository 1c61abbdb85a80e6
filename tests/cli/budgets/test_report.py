import csv
import io
import json
from dataclasses import replace

import pytest

from rota._api.measures import Scope, StatementLine
from rota._errors import InputError
from rota._measures.csv_file import statement_csv
from rota._measures.saved import simulated_statement
from rota._model.units import HOUR
from rota._report.statement import render_statement
from rota._simulator.output import write_results
from rota._simulator.summary import summarise
from tests.support.live import Live
from tests.support.traces import job, simulated, write_scenario


@pytest.fixture
def results(tmp_path):
    jobs = [job("x", duration=HOUR), job("y", duration=HOUR, project="b", user="bo")]
    trial = simulated(write_scenario(tmp_path / "scenario", jobs, [("n1", 3 * HOUR, 4 * HOUR, "down")], until="4h"))
    write_results(tmp_path / "out", trial, summarise(trial), None)
    return tmp_path / "out"


def test_a_simulations_statement_has_its_summarys_measures(results, tmp_path):
    rota = Live(tmp_path)
    statement = rota.json("report", "--simulation", results)
    assert statement["total"] == json.loads((results / "summary.json").read_text())["measures"]
    assert [statement["total"][name] for name in ("availability", "occupancy", "impact")] == [0.75, 0.666667, 1]
    table = rota("report", "--simulation", results, "--user", "bo").stdout
    assert "Statement for bo on lab (simulated)" in table and "unknown: it is not simulated" in table
    assert "no budget 'c'" in rota.refused("report", "--simulation", results, "--budget", "c")


def test_a_summary_of_a_later_version_is_refused(results, tmp_path):
    later = tmp_path / "later.json"
    later.write_text(json.dumps(json.loads((results / "summary.json").read_text()) | {"version": 2}))
    with pytest.raises(InputError, match="has version 2, but this Rota reads 1"):
        simulated_statement(later, Scope())


def test_names_stay_text_in_a_spreadsheet_and_on_a_page(results):
    statement = simulated_statement(results / "summary.json", Scope())
    lines = tuple(StatementLine(name, statement.total) for name in ('=1+"1"', "<img src=x>"))
    statement = replace(statement, cluster="@lab<b>", budgets=lines, users=lines)
    rows = list(csv.DictReader(io.StringIO(statement_csv(statement))))
    assert [row["name"] for row in rows] == ["'@lab<b>", *['\'=1+"1"', "<img src=x>"] * 2]
    assert (rows[0]["funded_gpu_hours"], rows[0]["free_gpu_hours"], rows[0]["utilisation"]) == ("16", "0", "")
    page = render_statement(statement)
    assert "&lt;img src=x&gt;" in page and not any(tag in page for tag in ("<img", "<b>", "<script", "http:", "https:"))


def test_a_live_statement_counts_a_job_as_soon_as_it_has_run(tmp_path):
    with Live(tmp_path) as rota:
        rota.up()
        job_id = rota.submit("true", gpus=2, min_runtime=60)
        rota.client.wait(job_id)
        own = rota.client.measures(job=job_id)
        assert own.starts == 1 and own.funded_gpu_hours > 0
        rota("report", "--last", "4w", "--out", path := tmp_path / "statement.csv")
        total = next(csv.DictReader(io.StringIO(path.read_text())))
        assert (float(total["funded_gpu_hours"]), total["availability"]) == (own.funded_gpu_hours, "1")
        assert sum(point.starts for point in rota.client.measure_history().points) == 1
        assert "--since: 'soon' is neither" in rota.refused("report", "--since", "soon")
