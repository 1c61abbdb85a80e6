from collections import Counter
from dataclasses import replace
from itertools import pairwise
from statistics import median, quantiles

import pytest

from rota._errors import InputError
from rota._files.scenario import read_scenario
from rota._files.scenario_folder import write_folder
from rota._model.units import DAY, HOUR
from rota._workloads.description import read_description
from rota._workloads.generator import generate_faults, generate_jobs
from rota._workloads.render import scenario_files

CLUSTER = """\
nodes: {names: "n[1-8]", gpus: 8, gpu_type: H100}
budgets: {a: 1, b: 3, guests: 0}
simulation: {until: 28d}
"""
PLAIN = {"project": "a", "jobs_per_day": 100, "gpus": 1, "length": "1h"}


def stream(**keys):
    return "  - {" + ", ".join(f"{k}: {v}" for k, v in (PLAIN | keys).items() if v is not None) + "}\n"


@pytest.fixture
def describe(tmp_path):
    def read(*streams, more=""):
        path = tmp_path / "work.yaml"
        path.write_text(f"{CLUSTER}workload:\n{''.join(streams)}{more}")
        return read_description(path)

    return read


@pytest.fixture
def jobs_of(describe):
    return lambda **keys: generate_jobs(describe(stream(**keys)), seed=1)


def test_a_seed_always_gives_the_same_jobs_and_another_gives_others(describe):
    description = describe(stream())
    assert [job.submit for job in generate_jobs(description, 1)[:3]] == [1078, 1314, 2871]
    assert generate_jobs(description, 1) == generate_jobs(description, 1) != generate_jobs(description, 2)


def test_adding_a_stream_or_changing_terms_leaves_the_arrivals_as_they_were(describe):
    before = generate_jobs(describe(stream()), 1)
    after = generate_jobs(describe(stream(project="b"), stream(free="50%", priority=[1, 2])), 1)
    assert [job.submit for job in after if job.project == "a"] == [job.submit for job in before]


@pytest.mark.parametrize("length", ["1h", "{min: 10m, max: 2h}", "{median: 20m, p90: 3h, max: 4h}"])
def test_demand_is_measured_against_the_budget_around_the_clock(jobs_of, length):
    jobs = jobs_of(jobs_per_day=None, demand="800%", gpus="{1: 3, 4: 1}", length=length, hours="9-18", weekends="no")
    assert sum(job.gpus * job.duration for job in jobs) == pytest.approx(8 * 16 * 28 * DAY, rel=0.04)


def test_jobs_come_only_in_working_hours_between_from_and_until(jobs_of):
    jobs = jobs_of(hours="9-17:30", weekends="false", until="9d", **{"from": "2d12h"})
    assert {job.submit // DAY for job in jobs} == {2, 3, 4, 7, 8}
    assert all(9 * HOUR <= job.submit % DAY < 17.5 * HOUR for job in jobs)
    assert jobs[0].submit >= 2.5 * DAY and len(jobs) == pytest.approx(465, rel=0.15)


def test_working_hours_may_cross_midnight(jobs_of):
    assert {job.submit % DAY // HOUR for job in jobs_of(hours="22-2")} == {22, 23, 0, 1}


def test_a_backlog_is_chains_with_work_for_the_whole_period(jobs_of):
    jobs = jobs_of(jobs_per_day=None, backlog=2, users="[ann, bo]", length="{min: 1h, max: 9h}")
    for user in ("ann", "bo"):
        chain = [job for job in jobs if job.user == user]
        assert not chain[0].after and all(later.after == job.name for job, later in pairwise(chain))
        assert 28 * DAY <= sum(job.duration for job in chain) < 28 * DAY + 9 * HOUR


def test_sizes_lengths_and_terms_follow_their_weights(jobs_of):
    jobs = jobs_of(gpus="{1: 75%, 8: 25%, 64: 0}", length="{median: 1h, p90: 5h}", free="20%", resumable=0.6)
    lengths = [job.duration for job in jobs]
    assert {job.gpus for job in jobs} == {1, 8}
    assert sum(job.gpus == 8 for job in jobs) / len(jobs) == pytest.approx(0.25, abs=0.03)
    assert sum(not job.min_runtime for job in jobs) / len(jobs) == pytest.approx(0.2, abs=0.03)
    assert sum(job.resumable for job in jobs) / len(jobs) == pytest.approx(0.6, abs=0.03)
    assert (median(lengths), quantiles(lengths, n=10)[-1]) == pytest.approx((HOUR, 5 * HOUR), rel=0.12)


def test_a_minimum_runtime_may_follow_the_length_up_to_the_cap(jobs_of):
    jobs = jobs_of(length="{min: 1h, max: 20h}", min_runtime="length")
    assert all(job.min_runtime == min(job.duration, 8 * HOUR) for job in jobs)


def test_priority_rises_in_equal_steps(jobs_of):
    assert {(job.submit // (7 * DAY), job.priority) for job in jobs_of(priority=2, priority_rises_to=5)} == {
        (0, 2), (1, 3), (2, 4), (3, 5),
    }  # fmt: skip


def test_the_files_read_back_as_what_was_generated(describe, tmp_path):
    more = "faults: [{per_day: 2, length: 3h}, {per_day: 1, length: 1h, kind: drain}]\npolicy: {lookback: 3d}\n"
    streams = stream(users='["=x", "a,b", "007"]', gpu_type="H100"), stream(jobs_per_day=None, backlog=1, priority=-1)
    description = describe(*streams, more=more)
    jobs, faults = generate_jobs(description, 1), generate_faults(description, 1)
    write_folder(tmp_path / "out", scenario_files(description, jobs, faults))
    scenario = read_scenario(tmp_path / "out")
    assert (scenario.cluster, scenario.settings, scenario.faults) == (description.cluster, description.settings, faults)
    assert [replace(job, line=0) for job in scenario.jobs] == jobs
    assert Counter(fault.kind for fault in faults) == pytest.approx({"down": 56, "drain": 28}, rel=0.4)


@pytest.mark.parametrize(
    ("keys", "cause"),
    [
        ({"project": "guest"}, "project: There is no project 'guest'. Did you mean 'guests'?"),
        ({"project": "guests"}, "min_runtime: Project guests has no share"),
        ({"project": "guests", "free": "true", "jobs_per_day": None, "demand": 1}, "demand: guests has no share"),
        ({"lenght": "1h"}, "Did you mean 'length'?"),
        ({"backlog": 2}, "but has jobs_per_day and backlog"),
        ({"jobs_per_day": None}, "but has none"),
        ({"jobs_per_day": None, "backlog": 1, "hours": "9-17"}, "hours: a backlog never stops"),
        ({"gpus": None}, "gpus: a value is needed"),
        ({"gpus": "{1: 1, 128: 1}"}, "gpus.128: The cluster can never hold 128 GPUs"),
        ({"gpus": "{1: 0}"}, "needs a weight above 0"),
        ({"gpu_type": "A100"}, "gpu_type: No node has GPUs of type 'A100'"),
        ({"length": 30}, "length: '30' has no unit"),
        ({"length": "{median: 2h, p90: 1h}"}, "length.p90: 1h must be above median"),
        ({"min_runtime": "9h"}, "min_runtime: A minimum runtime of 9h is too long"),
        ({"hours": "9am-5pm"}, "is not a range of hours"),
        ({"from": "30d"}, "from: the stream would begin at 30d and end at 28d"),
        ({"free": "20"}, "free: '20' is above 100%"),
        ({"users": 0}, "users: '0' is less than 1"),
        ({"jobs_per_day": "1e9"}, "makes about 28,000,000,000 jobs"),
        ({"jobs_per_day": None, "backlog": 1, "length": "1s"}, "makes about 2,419,201 jobs"),
    ],
)
def test_a_mistake_is_refused_with_its_file_line_and_cause(describe, keys, cause):
    with pytest.raises(InputError, match=r"work\.yaml, line 6: workload\[1\]") as refusal:
        describe(stream(), stream(**keys))
    assert cause in str(refusal.value)


def test_too_many_faults_are_refused(describe):
    with pytest.raises(InputError, match=r"line 6: faults: this makes about 28,000,000 faults"):
        describe(stream(), more="faults: {per_day: 1e6, length: 1h}")


def test_a_stream_can_be_packed_in_groups(tmp_path):
    racks = CLUSTER.replace("H100}", "H100, labels: {rack: r}}") + "topology: [rack]\n"
    (tmp_path / "work.yaml").write_text(f"{racks}workload:\n{stream(gpus=32, pack='rack', group=2, until='1d')}")
    description = read_description(tmp_path / "work.yaml")
    write_folder(tmp_path / "out", scenario_files(description, generate_jobs(description, 1), []), "generate")
    assert {(job.pack, job.group) for job in read_scenario(tmp_path / "out").jobs} == {("rack", 2)}
