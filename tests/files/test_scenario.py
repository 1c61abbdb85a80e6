import csv
import gzip

import pytest

from rota._errors import InputError
from rota._files.scenario import read_scenario
from rota._model.scenario import Fault, FaultKind, SimulationSettings, TraceJob
from rota._model.units import DAY
from tests.support.reference import SCENARIOS, needs

CLUSTER = """\
topology: [rack]
nodes: [{names: "gpu-[1-2]", gpus: 8}]
budgets:
  language: {share: 1, children: {pretrain: 1, evals: 1}}
  vision: 1
"""
JOB = {
    "id": "j1",
    "submit": "0",
    "project": "vision",
    "user": "ann",
    "gpus": "1",
    "duration": "60",
    "min_runtime": "30",
    "resumable": "true",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "cluster.yaml").write_text(CLUSTER)
    write_jobs(tmp_path, {})
    return tmp_path


def write_jobs(folder, *changes):
    rows = [JOB | {"id": f"j{number}"} | change for number, change in enumerate(changes, 1)]
    with (folder / "jobs.csv").open("w", newline="") as file:
        writer = csv.DictWriter(file, list(JOB | {key: "" for row in rows for key in row}))
        writer.writeheader()
        writer.writerows(rows)


def write_faults(folder, *rows):
    (folder / "faults.csv").write_text("\n".join(["node,from,until,kind", *rows]))


def refusal(folder, *overrides):
    with pytest.raises(InputError) as caught:
        read_scenario(folder, overrides)
    return str(caught.value)


def test_a_scenario_needs_no_faults_settings_or_optional_columns(folder):
    scenario = read_scenario(folder)
    assert scenario.jobs == [TraceJob("j1", 0, "vision", "ann", 1, 60, 30, True, line=2)]
    assert (scenario.faults, scenario.settings) == ([], SimulationSettings())
    assert scenario.jobs_file == str(folder / "jobs.csv")


def test_optional_columns_reach_the_job(folder):
    same = {"nodes": 2, "after": "j2", "pack": "rack", "group": 2, "priority": -1, "gpu_type": "A", "cpus": 4}
    write_jobs(folder, same | {"memory": "2G", "time_limit": "1h"}, {})
    first, second = read_scenario(folder).jobs
    assert {key: getattr(first, key) for key in same} == same
    assert (first.memory, first.time_limit, second.time_limit) == (2 << 30, 3600, None)


def test_jobs_keep_the_order_of_the_file(folder):
    write_jobs(folder, {"id": "007", "submit": 9}, {"id": "7", "submit": 1})
    assert [job.name for job in read_scenario(folder).jobs] == ["007", "7"]


@pytest.mark.parametrize(
    ("jobs", "expected"),
    [
        ([{"project": "evals"}], "column project: 'evals' is not a project. Did you mean 'language/evals'?"),
        ([{"project": "language"}], "not a project. Choose from: language/evals, language/pretrain."),
        ([{}, {"id": "j1"}], "line 3: the id 'j1' is already on line 2."),
        ([{"id": "train"}, {"after": "trian"}], "no job has the id 'trian'. Did you mean 'train'?"),
        ([{"after": "j1"}], "line 2, column after: 'j1' waits for itself."),
        ([{"after": "j2"}, {"after": "j3"}, {"after": "j2"}], "'j2' waits for itself, through 'j3'."),
        ([{"pack": "racks"}], "is not a level of the cluster's topology. Did you mean 'rack'?"),
        ([{"group": 2}], "group is 2, but pack names no level"),
        ([{"submit": -1}], "column submit: '-1' is negative."),
        ([{"gpus": 2**63}], "is more than the limit"),
        ([{"user": "a\x1b[0m"}], "an invisible character"),
        ([{"memory": 512}], "Write it with a unit"),
        ([{"time_limit": 0}], "For no limit, leave the cell empty."),
        ([{"prio": 1}], "unknown column 'prio'. Did you mean 'priority'?"),
        ([{"submit": 46085.375}, {"submit": 46086}], "look like a spreadsheet's dates"),
    ],
)
def test_a_bad_job_is_refused_once_with_the_cause(folder, jobs, expected):
    write_jobs(folder, *jobs)
    [message] = refusal(folder).splitlines()
    assert expected in message


def test_a_unit_shows_that_seconds_are_no_spreadsheet_dates(folder):
    write_jobs(folder, {"submit": "46085.375s"}, {"submit": 46086.5})
    assert [job.submit for job in read_scenario(folder).jobs] == [46085.375, 46086.5]


def test_a_long_chain_of_jobs_is_no_cycle(folder):
    write_jobs(folder, *({"after": f"j{number + 1}"} for number in range(1, 5000)), {})
    assert len(read_scenario(folder).jobs) == 5000


def test_faults_may_overlap_or_have_no_length(folder):
    write_faults(folder, "gpu-1,0,1h,DOWN", "gpu-1,5,5,drain")
    faults = read_scenario(folder).faults
    assert faults == [Fault("gpu-1", 0, 3600, FaultKind.DOWN), Fault("gpu-1", 5, 5, FaultKind.DRAIN)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("gpu1,0,1,down", "line 2, column node: 'gpu1' is not a node of the cluster. Did you mean 'gpu-1'?"),
        ("gpu-1,0,1,up", "'up' is not a kind of fault. Choose from: down, drain, maintenance, sick."),
        ("gpu-1,90,30,down", "line 2: until is 1m before from."),
        ("gpu-1,2026-03-04,2026-03-05,down", "Write all times in one form."),
    ],
)
def test_a_bad_fault_is_refused_with_the_cause(folder, row, expected):
    write_faults(folder, row)
    assert expected in refusal(folder)


def test_dates_count_from_the_earliest_job(folder):
    write_jobs(folder, {"submit": "2026-03-04 09:00:30.1"}, {"submit": "2026-03-04 09:00"})
    write_faults(folder, "gpu-1,2026-03-01,2026-03-04 10:00,down")
    scenario = read_scenario(folder)
    assert [job.submit for job in scenario.jobs] == [30.1, 0]
    assert scenario.faults == [Fault("gpu-1", 0, 3600, FaultKind.DOWN)]


def test_unix_times_that_would_leave_the_simulation_empty_are_refused(folder):
    write_jobs(folder, {"submit": 1772614800})
    assert "in place of Unix times" in refusal(folder, "simulation.until=30d")


def test_overrides_reach_the_simulation(folder):
    settings = read_scenario(folder, ["simulation.until=10d", "simulation.stop_time=0"]).settings
    assert settings == SimulationSettings(until=10 * DAY, stop_time=0)


def test_a_simulation_must_leave_time_to_measure(folder):
    message = refusal(folder, "simulation.until=3d", "simulation.measure_from=7d")
    assert "3d leaves nothing to measure, as simulation.measure_from is 7d" in message


def test_a_bare_number_is_seconds_in_the_simulation_part_only(folder):
    simulation = "simulation: {until: 3196800, stop_time: 0.5, restart_cost: 0, no_checkpoints: 1}"
    (folder / "cluster.yaml").write_text(CLUSTER + simulation)
    expected = SimulationSettings(until=37 * DAY, stop_time=0.5, restart_cost=0, no_checkpoints=1)
    assert read_scenario(folder).settings == expected
    assert "is negative" in refusal(folder, "simulation.stop_time=-5")
    assert "must be above 0" in refusal(folder, "simulation.checkpoint_every=0")
    assert "has no unit" in refusal(folder, "policy.lookback=7")


def test_files_are_found_under_their_other_usual_names(folder):
    (folder / "cluster.yaml").rename(folder / "cluster.yml")
    (folder / "Jobs.csv.gz").write_bytes(gzip.compress((folder / "jobs.csv").read_bytes()))
    assert "Keep one of them" in refusal(folder)
    (folder / "jobs.csv").unlink()
    assert len(read_scenario(folder).jobs) == 1


def test_a_missing_folder_or_file_is_named(folder):
    assert "does not exist" in refusal(folder / "none")
    assert "is a file. Name the folder" in refusal(folder / "jobs.csv")
    (folder / "jobs.csv").unlink()
    assert "has no jobs.csv" in refusal(folder)


@needs(SCENARIOS)
@pytest.mark.parametrize("name", ["lab", "nvl72", "tree", "venus"])
def test_a_reference_scenario_reads_as_a_plain_csv_reader_sees_it(name):
    with (SCENARIOS / name / "jobs.csv").open(newline="") as file:
        expected = [
            (row["id"], float(row["submit"]), int(row["gpus"]), float(row["duration"]), row.get("after", ""))
            for row in csv.DictReader(file)
        ]
    jobs = read_scenario(SCENARIOS / name).jobs
    assert [(job.name, job.submit, job.gpus, job.duration, job.after) for job in jobs] == expected
