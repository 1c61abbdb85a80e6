"""One real server on the stand-in for NVML, with a busy job and an idle one."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from prometheus_client.parser import text_string_to_metric_families

from tests.support.live import Live, held_until
from tests.support.nvml import Card
from tests.support.people import api
from tests.support.runs import until

DEPLOY = Path(__file__).parents[2] / "deploy"
CLUSTER = """\
budgets: {vision: 1, language: 1, guests: 0}
monitoring: {sample_every: 0.5s, idle_after: 1s, startup: 0s}
"""
BUSY, IDLE, WAITING = 1, 2, 3

needs_promtool = pytest.mark.skipif(not shutil.which("promtool"), reason="promtool is in Debian's prometheus package")


@pytest.fixture(scope="module")
def watched(tmp_path_factory, nvml):
    with Live(folder := tmp_path_factory.mktemp("watched")) as live:
        del live.env["CUDA_VISIBLE_DEVICES"]
        live.env |= nvml.environment(Card("GPU-a"), Card("GPU-b")) | {"NVML_STAND_IN_TROUBLE": str(folder)}
        (folder / "GPU-a.busy").write_text("80")
        live("up", "--config", live.write("cluster.yaml", CLUSTER), "--log-format", "json", "--detach")
        for project in ("vision", "language", "vision"):
            live.submit(*held_until("swordfish"), project=project, gpus=1, env={"KEY": "swordfish"})
        until(lambda: live.client.job(IDLE).warnings and live.client.job(IDLE).idle_gpu_hours)
        yield live


@pytest.fixture(scope="module")
def scraped(watched):
    with api(watched) as owner:
        owner.get("/no/such/route")
        return owner.get("/metrics").text


def promtool(*arguments, text=""):
    result = subprocess.run(["promtool", *arguments], input=text, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr


def queries():
    panels = json.loads((DEPLOY / "grafana/rota.json").read_text())["panels"]
    [group] = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())["groups"]
    found = [each["expr"] for each in (*group["rules"], *(target for panel in panels for target in panel["targets"]))]
    return [query.replace("$__rate_interval", "2m") for query in found]


def test_show_queue_and_the_api_have_nvmls_figures_and_the_idle_job(watched):
    assert re.search(r"GPUs busy +80% of the time measured\n", watched("show", BUSY).stdout)
    assert "Warning: Its GPU stayed under 5% busy for" in watched("show", IDLE).stdout
    assert f"has a warning for job {IDLE}." in watched("queue").stdout
    with api(watched) as owner:
        busy, waiting, none = (owner.get(f"/jobs/{job}/utilisation") for job in (BUSY, WAITING, 99))
    assert not busy.json()["emulated"]
    assert [part for part in busy.json()["series"][0]["busy"] if part is not None][:1] == pytest.approx([0.8], abs=0.01)
    assert (waiting.json()["utilisation"], waiting.json()["series"], none.status_code) == (None, [], 404)


def test_the_metrics_say_what_the_cluster_is_doing(scraped):
    samples = (sample for family in text_string_to_metric_families(scraped) for sample in family.samples)
    values = {(each.name, *(value for _, value in sorted(each.labels.items()))): each.value for each in samples}
    expected = {
        ("rota_gpus", "held", "H100"): 2,
        ("rota_gpus", "idle", "H100"): 0,
        ("rota_nodes", "up"): 1,
        ("rota_jobs", "queued"): 1,
        ("rota_budget_queued_gpus", "vision", "project"): 1,
        ("rota_busy_gpus", "vision", "nvml"): 0.8,
        ("rota_unused_gpus", "language", "nvml"): 1,
        ("rota_wait_seconds_count", "funded", "first"): 2,
        ("rota_requests_total", "none", "404"): 1,
    }
    assert {key: values.get(key) for key in expected} == expected
    assert ("rota_busy_gpus", "guests", "nvml") not in values
    assert values["rota_step_seconds_count",] >= 3


def test_every_metric_that_the_dashboard_and_the_alerts_name_is_served_and_every_one_is_documented(scraped):
    served = set(re.findall(r"^rota_\w+", scraped, re.MULTILINE))
    assert set(re.findall(r"rota_\w+", " ".join(queries()))) <= served
    documented = set(re.findall(r"`(rota_\w+)`", (DEPLOY.parent / "docs/reference/monitoring.md").read_text()))
    assert {re.sub(r"_(bucket|count|sum)$", "", name) for name in served} == documented


@needs_promtool
def test_promtool_accepts_the_metrics_the_examples_and_every_query(scraped, tmp_path):
    promtool("check", "metrics", text=scraped)
    promtool("check", "config", "--syntax-only", DEPLOY / "prometheus/scrape.yml")
    rules = [{"record": f"query_{number}", "expr": query} for number, query in enumerate(queries())]
    (tmp_path / "queries.yml").write_text(yaml.safe_dump({"groups": [{"name": "queries", "rules": rules}]}))
    promtool("check", "rules", tmp_path / "queries.yml", DEPLOY / "prometheus/alerts.yml")


def test_the_log_is_json_lines_that_name_job_user_and_nodes_and_no_secret(watched):
    text = watched.home.server_log.read_text()
    lines = [json.loads(line) for line in text.splitlines()]
    [start] = (line for line in lines if line["message"] == f"Starting job {IDLE}, attempt 1.")
    job = watched.client.job(IDLE)
    assert (start["job"], start["user"], start["nodes"]) == (IDLE, job.user, [job.attempts[0].ranks[0].node])
    assert "swordfish" not in text and watched.home.token() not in text
