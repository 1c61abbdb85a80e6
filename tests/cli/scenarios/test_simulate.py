import csv
import json
import os
import pty
import resource
import subprocess

import pytest

from tests.support.traces import job, write_busy_scenario, write_scenario


@pytest.fixture
def scenario(live):
    jobs = job("free", duration=1000, min_runtime=0, gpus=16), job("funded", submit=400, project="b")
    return write_scenario(live.folder / "scenario", jobs, nodes="n[1-2]", until="10m")


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_it_prints_simulated_figures_and_writes_three_files(live, scenario):
    printed = live("simulate", scenario, "--out", "new/out").stdout
    out = live.folder / "new/out"
    assert printed.startswith("Simulated lab under policy rota: 2 jobs on 16 GPUs in 2 nodes\n")
    assert "preemptions 1 (free job made way 1)" in " ".join(printed.split())
    assert set(contents(out)) == {"runs.csv", "summary.json", "report.html"}
    assert (out / "runs.csv").read_text().splitlines() == [
        "job,attempt,node,gpus,start,end,outcome,signalled",
        "free,1,n1,8,0,430,preempted,400",
        "free,1,n2,8,0,430,preempted,400",
        "funded,1,n1,8,430,530,completed,",
        "free,2,n1,8,530,600,running,",
        "free,2,n2,8,530,600,running,",
    ]


def test_json_is_the_summary_alone(live, scenario):
    printed = live("simulate", scenario, "--out", "out", "--no-report", "--json", "--set", "policy.lookback=3d").stdout
    summary = json.loads(printed)
    assert summary == json.loads((live.folder / "out/summary.json").read_text())
    assert (summary["version"], summary["simulated"], summary["settings"]["policy"]["lookback"]) == (1, True, "3d")


def test_it_replaces_its_own_files_and_removes_a_stale_report(live, scenario):
    for name in ("runs.csv", "report.html", "notes.txt"):
        (live.folder / name).write_text("old")
    live("simulate", scenario, "--out", ".", "--no-report")
    assert {path.name for path in live.folder.iterdir()} == {"scenario", "runs.csv", "summary.json", "notes.txt"}
    assert (live.folder / "notes.txt").read_text() == "old" != (live.folder / "runs.csv").read_text()


def test_old_results_survive_a_failure_to_write_new_ones(live, scenario):
    live("simulate", scenario, "--out", "out", "--no-report")
    before = contents(live.folder / "out")
    failed = subprocess.run(
        [*live.program, "simulate", scenario, "--out", live.folder / "out", "--set", "simulation.until=1m"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20)),  # too small for the report
        capture_output=True,
        text=True,
    )
    assert (failed.returncode, contents(live.folder / "out")) == (1, before)
    assert "could not be written" in failed.stderr


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--policy", "rotor"], "Did you mean 'rota'?"),
        (["--set", "policy.lookbak=3d"], "Did you mean 'policy.lookback'?"),
        (["--set", "budgets.b.share=0"], "jobs.csv, line 3: job funded: Project b has no share"),
    ],
)
def test_bad_input_changes_nothing(live, scenario, flags, message):
    assert message in live("simulate", scenario, "--out", "out", *flags, status=2).stderr
    assert not (live.folder / "out").exists()


@pytest.mark.parametrize("out", ["file", "file/below", "taken", "dangling", "x" * 300], ids=lambda out: out[:10])
def test_a_bad_folder_is_refused_before_the_scenario_is_even_read(live, out):
    (live.folder / "file").touch()
    (live.folder / "taken/runs.csv").mkdir(parents=True)
    (live.folder / "dangling").symlink_to("nowhere")
    assert f"--out {out}" in live("simulate", "no-scenario", "--out", out, status=2).stderr


def test_the_same_input_gives_the_same_files_whatever_the_hash_seed(live):
    scenario = write_busy_scenario(live.folder / "busy", days=3)
    for seed in "12":
        live("simulate", scenario, "--out", seed, "--set", "simulation.no_checkpoints=0.3", PYTHONHASHSEED=seed)
    assert contents(live.folder / "1") == contents(live.folder / "2")


def test_ids_that_look_like_formulas_are_made_safe_and_still_join(live):
    ids = ["'=SUM(A1)", "-5", "007", 'a,"b"', "@raw"]
    scenario = write_scenario(live.folder / "names", [job(name, gpus=1) for name in ids])
    said = live("simulate", scenario, "--out", "out", "--no-report").stderr
    with (live.folder / "out/runs.csv").open(newline="") as file:
        assert [row["job"] for row in csv.DictReader(file)] == [*ids[:4], "'@raw"]
    assert "apostrophe" in said


def test_without_a_report_it_loads_no_plotting_code(live, scenario):
    imports = live("simulate", scenario, "--out", "out", "--no-report", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "rota._simulator" in imports
    assert not any(name in imports for name in ("jinja2", "plotly", "rota._report"))


def test_progress_shows_on_a_terminal_only(live, scenario):
    command = ["simulate", scenario, "--out", live.folder / "out", "--no-report"]
    assert "Simulating" not in live(*command).stderr
    screen, terminal = pty.openpty()
    subprocess.run([*live.program, *command], stderr=terminal, env=live.env | {"TERM": "xterm"}, check=True)
    shown = os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    assert b"Simulating [" in shown
