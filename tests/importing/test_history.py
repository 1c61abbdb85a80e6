"""What a history becomes in the scenario's folder, beside what is there already."""

import json
from datetime import datetime
from functools import partial

import pytest

from rota._errors import InputError
from rota._files.scenario import read_scenario
from rota._import.agreement import make_jobs_agree
from rota._import.findings import Findings
from rota._import.folder import open_folder
from rota._import.history import Terms
from rota._simulator.trial import Trial
from tests.support.histories import imported

JOBS = """\
id,account,submit,start,duration,gpus,nodes
1,physics,2026-03-02 09:00,2026-03-02 09:00,3h,8,2
2,optics,2026-03-02 09:00,2026-03-02 10:00,1h,4,1
3,Music,2026-03-03 09:00,2026-03-03 09:00,2h,2,1
"""
TREE = {"physics": {"share": 3, "children": {"optics": {"share": 2}}}, "music": {"share": 0}}


@pytest.fixture
def jobs(tmp_path):
    return partial(imported, tmp_path, "csv", JOBS, fresh=False)


@pytest.fixture
def put(tmp_path):
    def put_section(key, value):
        with open_folder(tmp_path / "out", Findings(key, "a test")) as folder:
            folder.put_section(key, value)
            make_jobs_agree(folder)

    return put_section


def test_jobs_alone_get_a_cluster_of_their_peak_and_budgets_by_their_use(jobs):
    cluster = jobs().scenario.cluster
    assert [node.gpus for node in cluster.nodes] == [4, 4, 4]
    assert cluster.project_shares() == pytest.approx({"physics": 0.75, "optics": 0.125, "Music": 0.125})


def test_flags_replace_what_is_assumed(jobs):
    result = jobs(terms=Terms(900, resumable=False, cluster_gpus=64), gpus_per_node=8, since=3600.0)
    assert result.column("submit", "min_runtime", "resumable") == {"3": (0, 900, False)}
    assert len(result.scenario.cluster.nodes) == 8
    assert list(jobs(until=datetime(2026, 3, 3)).jobs) == ["1", "2"]


@pytest.mark.parametrize("jobs_first", [True, False])
def test_jobs_find_their_place_in_the_budgets_in_either_order(jobs, put, tmp_path, jobs_first):
    steps = [jobs, lambda: put("budgets", TREE)]
    for step in steps if jobs_first else steps[::-1]:
        step()
    scenario = read_scenario(tmp_path / "out")
    places = [(job.project, job.min_runtime) for job in scenario.jobs]
    assert places == [("physics/physics", 3600), ("physics/optics", 3600), ("music", 0)]
    Trial(scenario).run()


def test_a_job_too_large_for_the_nodes_is_set_aside_until_it_fits(jobs, put):
    folder = jobs().folder
    put("nodes", [{"names": "a", "gpus": 4}])
    assert [job.name for job in read_scenario(folder).jobs] == ["2", "3"]
    put("nodes", [{"names": "a[1-2]", "gpus": 4}])
    assert sorted(job.name for job in read_scenario(folder).jobs) == ["1", "2", "3"]


def test_edits_to_the_cluster_survive_another_import(jobs):
    path = jobs().folder / "cluster.yaml"
    edited = path.read_text().replace("gpus: 4", "gpus: 8  # ours") + "# patience\npolicy: {max_min_runtime: 2h}\n"
    path.write_text(edited)
    assert jobs(since=3600.0).scenario.cluster.project_shares() == {"Music": 1}
    assert all(line in path.read_text() for line in ("gpus: 8  # ours", "# patience\npolicy: {max_min_runtime: 2h}"))


def test_edited_jobs_are_replaced_only_by_force_and_then_a_copy_is_kept(jobs, put):
    path = jobs().folder / "jobs.csv"
    path.write_text(edited := path.read_text().replace("10800", "5m"))
    put("budgets", TREE)
    assert read_scenario(path.parent).jobs[0].duration == 300
    with pytest.raises(InputError, match=r"has been edited since.*--force"):
        jobs()
    assert jobs(force=True).jobs["1"].duration == 10800
    assert (path.parent / "jobs.csv.1.bak").read_text() == edited
    assert "5m" in (path.parent / "jobs.csv.2.bak").read_text()


def test_a_failed_import_changes_nothing(jobs):
    folder = jobs().folder
    before = {path: path.read_bytes() for path in folder.iterdir()}
    with pytest.raises(InputError, match="--min-runtime: the most is 8h"):
        jobs(terms=Terms(min_runtime=1e6), since=3600.0)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_a_folder_from_a_later_rota_is_refused(jobs):
    (jobs().folder / "import.json").write_text('{"format": 2}')
    with pytest.raises(InputError, match="Upgrade Rota"):
        jobs()


def test_the_command_says_what_it_did_and_its_folder_simulates(live, tmp_path):
    (history := tmp_path / "jobs.txt").write_text(JOBS + "4,optics,2026-03-03 09:00,,,2,1\n")
    printed = live("import", "csv", history, "--no-resume").stdout
    assert "never started: 4 (line 5)" in printed and "No job resumes after a preemption.  [--resume]" in printed
    assert "rota import KIND FILE" in live("import", history, status=2).stderr
    assert json.loads(live("import", "csv", history, "--json").stdout)["read"]["jobs"] == 3
    assert "physics" in live("simulate", "imported", "--out", "result", "--no-report").stdout


def test_a_cluster_file_under_its_other_name_is_not_passed_over(tmp_path):
    (out := tmp_path / "out").mkdir()
    (out / "cluster.yml").write_text("nodes: [{names: mine, gpus: 8}]\n")
    with pytest.raises(InputError, match=r"cluster\.yml would clash with cluster\.yaml"):
        imported(tmp_path, "csv", "submit,duration,gpus\n0,10,1\n", fresh=False)
    assert [path.name for path in out.iterdir()] == ["cluster.yml"]
