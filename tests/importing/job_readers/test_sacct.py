import gzip
import json
import random
from functools import partial
from pathlib import Path

import pytest

from rota._errors import InputError
from rota._import.job_readers.json_stream import JsonStream
from rota._import.job_readers.slurm_jobs import COMMAND, SlurmOptions, gpus_in_command, parse_tres
from rota._simulator.trial import Trial
from tests.support.histories import imported
from tests.support.reference import SAMPLES, needs

NINE = 1772442000  # 2026-03-02 09:00 UTC
USUAL = {
    "JobID": "1", "User": "ann", "Account": "vision", "Partition": "gpu", "State": "COMPLETED",
    "Submit": "2026-03-02T09:00:00", "Eligible": "2026-03-02T09:00:00", "Start": "2026-03-02T09:10:00",
    "End": "2026-03-02T10:10:00", "ElapsedRaw": "3600", "TimelimitRaw": "120", "NNodes": "1",
    "AllocTRES": "cpu=8,gres/gpu=2,node=1",
}  # fmt: skip


def listing(*jobs, columns=tuple(USUAL), delimiter="|", end=""):
    rows = [columns, *([(USUAL | job).get(column, "") for column in columns] for job in jobs)]
    return "".join(delimiter.join(row) + end + "\n" for row in rows)


@pytest.fixture
def sacct(tmp_path):
    return partial(imported, tmp_path, "sacct")


def test_the_advised_command_gives_a_job_and_what_happened_to_it(sacct):
    result = sacct(listing({}, columns=COMMAND.split()[-1].split(",")))
    assert result.column("project", "user", "gpus", "nodes", "submit", "duration", "min_runtime") == {
        "1": ("vision", "ann", 2, 1, 0, 3600, 7200)
    }
    record = result.recorded["1"]
    assert (record.start, record.end, record.state) == (600, 4200, "completed")


@pytest.mark.parametrize(
    ("tres", "gpus"),
    [
        ("gres/gpu:a100=1,gres/gpu=1", 1),
        ("gres/gpu:a100=2,gres/gpu:v100=1", 3),
        ("gres/gpumem=40G,gres/gpuutil=97,cpu=4", 0),
        ("cpu=1.50K,gres/gpu=2K", 2048),
    ],
)
def test_each_gpu_counts_once(tres, gpus):
    assert parse_tres(tres).gpus == gpus


@pytest.mark.parametrize(
    ("options", "gpus"),
    [("--gpus 4", 4), ("-G h100:3", 3), ("--gres=nvme:9,gpu:a100:2", 4), ("--gpus-per-node=8", 16), ("-J gpus", 0)],
)
def test_gpus_are_found_in_a_command_for_two_nodes(options, gpus):
    assert gpus_in_command(f"sbatch {options} train.sh", 2) == gpus


def test_a_command_line_counts_only_where_no_gpus_are_recorded(sacct):
    columns, asking = (*USUAL, "SubmitLine"), {"JobID": "2", "AllocTRES": "cpu=1", "SubmitLine": "sbatch --gpus 4 x"}
    assert sacct(listing(asking, columns=columns)).column("gpus") == {"2": 4}
    assert sacct(listing(asking, {}, columns=columns)).column("gpus") == {"1": 2}


def test_what_cannot_be_replayed_is_counted_with_its_reason_and_line(sacct):
    result = sacct(
        listing(
            {"JobID": "7_1"},
            {"JobID": "7_1.batch", "User": ""},
            {"JobID": "7_[2-9%2]", "State": "PENDING", "Start": "Unknown", "End": "Unknown", "AllocTRES": ""},
            {"JobID": "8", "State": "CANCELLED by 1000", "Start": "None", "ElapsedRaw": "0"},
            {"JobID": "9", "AllocTRES": "cpu=2,node=1"},
            {"JobID": "10+1", "State": "RUNNING", "End": "Unknown", "TimelimitRaw": "UNLIMITED"},
            {"JobID": "11", "State": "RUNNING", "End": "Unknown", "ElapsedRaw": "9000000"},
        )
    )
    assert result.column("min_runtime") == {"7_1": 7200, "10+1": 3600}
    lines = {entry.reason.split()[0]: [each.line for each in entry.examples] for entry in result.findings.skipped}
    assert lines == {"steps,": [3], "never": [4, 5], "used": [6], "recorded": [8]}


def test_each_run_of_a_requeued_job_is_kept_and_a_repeated_record_is_not(sacct):
    again = {"Submit": "2026-03-02T10:10:00", "Eligible": "2026-03-02T10:12:00", "Start": "2026-03-02T11:00:00"}
    march = listing({"State": "REQUEUED"}, again | {"State": "RUNNING", "ElapsedRaw": "60"})
    result = sacct(march + listing(again | {"ElapsedRaw": "500"}))
    assert result.column("submit", "duration") == {"1": (0, 3600), "1#2": (4320, 500)}
    assert result.skipped == {"repeats of another record": 1}


def test_flags_choose_the_partition_the_project_and_the_arrival(sacct):
    text = listing({}, {"JobID": "2", "Eligible": "2026-03-02T09:05:00"}, {"JobID": "3", "Partition": "viz"})
    assert sacct(text).column("submit") == {"1": 0, "3": 0, "2": 300}
    chosen = sacct(text, slurm=SlurmOptions("user", {"gpu"}, from_eligible=False))
    assert chosen.column("submit", "project") == {"1": (0, "ann"), "2": (0, "ann")}


def test_a_wait_across_the_change_to_summer_time_has_its_true_length(sacct):
    text = listing({"Submit": "2026-03-29T01:30:00", "Eligible": "Unknown", "Start": "2026-03-29T03:30:00"})
    assert sacct(text, timezone="Europe/Oslo").recorded["1"].start == 3600


@pytest.mark.parametrize("seed", range(25))
def test_free_text_in_any_order_of_columns_never_changes_a_job(sacct, seed):
    draw = random.Random(seed)
    delimiter = draw.choice(["|", "|", "|#", ";", "\t", "^^"])
    columns = [*USUAL]
    draw.shuffle(columns)
    # Beside State, whose shape is known, so that the columns can always be told apart.
    columns.insert(columns.index("State") + 1, "JobName")
    columns.insert(columns.index("State"), "SubmitLine")

    def text():
        return "".join(draw.choices(["x 1", delimiter, "\n", '"', "é", "$"], k=draw.randrange(6)))

    jobs = [
        {"JobID": str(job), "User": f"00{job}", "ElapsedRaw": str(job * 10), "JobName": text(), "SubmitLine": text()}
        for job in range(1, 9)
    ]
    result = sacct(listing(*jobs, columns=columns, delimiter=delimiter, end=draw.choice(["", delimiter])))
    expected = {str(job): (f"00{job}", "vision", 2, job * 10) for job in range(1, 9)}
    assert result.column("user", "project", "gpus", "duration") == expected


def test_a_record_that_could_be_split_in_two_ways_is_skipped_and_not_guessed(sacct):
    columns = ("JobID", "JobName", "Account", "Comment", "Submit", "ElapsedRaw", "AllocTRES")
    result = sacct(listing({}, {"JobID": "2", "JobName": "a|b"}, columns=columns))
    assert list(result.jobs) == ["1"]
    assert "cannot be split" in next(iter(result.skipped))


def test_fixed_width_is_read_unless_a_value_was_cut(sacct):
    text = (
        "JobID           Account              Submit    Elapsed  Timelimit      State  AllocTRES \n"
        "------------ ---------- ------------------- ---------- ---------- ---------- ---------- \n"
        "12               vision 2026-03-02T09:00:00 1-00:00:05      20:00 CANCELLED+ gres/gpu=4 \n"
    )
    assert sacct(text).column("gpus", "duration", "min_runtime") == {"12": (4, 86405, 1200)}
    with pytest.raises(InputError, match=r"line 3, column AllocTRES: sacct has cut 'billing=4\+'.*--parsable2"):
        sacct(text.replace("gres/gpu=4", "billing=4+"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty. Make it with: sacct"),
        ("1|ann|COMPLETED\n", "has no header"),
        ("JobID|State|AllocCPUS\n1|FAILED|2\n", "lacks Submit, Elapsed"),
        (
            listing({"Start": "2026-13-01T00:00:00"}, {"NNodes": "x"}),
            r"(?s)line 2, column Start.*line 3, column NNodes",
        ),
        (listing({}) + listing({}, columns=sorted(USUAL)), "line 3: this header differs"),
        (listing({"AllocTRES": "cpu=1"}), "(?s)1 skipped: used no GPU.*--gpus-per-node"),
        ('{"jobs": [{"job_id": 1, "time": {', "the JSON is cut short"),
        ('{"jobs": [{"job_id": 1, "submit_time": 5}]}', "squeue's JSON"),
        ('{"nodes": []}', "no list 'jobs'"),
    ],
)
def test_a_refusal_names_the_cause_and_leaves_no_folder(sacct, tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        sacct(text)
    assert not (tmp_path / "out").exists()


def json_job(release, **changes):
    def number(value):
        return value if release < 23.02 else {"set": value is not None, "infinite": False, "number": value or 0}

    times = {"submission": NINE, "eligible": NINE, "start": NINE + 600, "end": NINE + 4200, "elapsed": 3600}
    tres = [("cpu", None, 8), ("energy", None, -2), ("node", None, 1), ("gres", "gpu", 2), ("gres", "gpu:a100", 2)]
    return {
        "job_id": 9, "user": "ann", "account": "vision", "array": {"job_id": 7, "task_id": number(0)},
        "het": {"job_id": 0, "job_offset": number(None)}, "time": times | {"limit": number(120)},
        "state": {"current": "COMPLETED" if release < 23.11 else ["COMPLETED"]},
        "tres": {"allocated": [{"type": kind, "name": name, "count": count} for kind, name, count in tres]},
    } | changes  # fmt: skip


@pytest.mark.parametrize("release", [21.08, 23.02, 23.11])
@pytest.mark.parametrize("shape", ["whole", "list", "lines"])
def test_json_of_each_release_gives_what_the_text_gives(sacct, release, shape):
    job = json_job(release)
    data = {"whole": {"meta": {"jobs": 1}, "jobs": [job], "errors": []}, "list": [job], "lines": job}[shape]
    expected = sacct(listing({"JobID": "7_0"}))
    result = sacct(gzip.compress(f"sacct: warning: slow\n{json.dumps(data)}".encode()))
    assert (result.jobs, result.recorded) == (expected.jobs, expected.recorded)


def test_json_on_one_very_long_line_is_read_with_progress(sacct):
    jobs = [json_job(25.11, job_id=job, array={}, script="x" * 5000) for job in range(300)]
    seen = []
    assert len(sacct(json.dumps({"jobs": jobs}), on_progress=seen.append).jobs) == 300
    assert len(seen) > 3 and seen == sorted(seen) and seen[-1] <= 1


@pytest.mark.parametrize("seed", range(20))
def test_json_gives_the_same_items_wherever_its_chunks_end(seed):
    draw = random.Random(seed)
    items = [draw.choice([10**15, -1.5e-7, 'é\n"😀' * 9, None, True, {"a": [{}, "]"]}]) for _ in range(20)]
    text, size = json.dumps(items, indent=draw.choice([None, 2])), draw.randint(1, 40)
    stream = JsonStream(Path("x"), (text[at : at + size] for at in range(0, len(text), size)))
    assert [item for _, item in stream.items()] == items


@needs(SAMPLES / "sacct")
@pytest.mark.parametrize(
    ("name", "selection", "count", "job", "values"),
    [
        ("gcm_multiline_custom_delimiter.txt", {}, 2, "201844", ("test_user", 256, 32, 87356)),
        ("sonar_2024.psv", {}, 16, "974804", ("ec-eeeee", 1, 1, 206)),
        ("slurm2sql_2019.psv", {"cpu_jobs": True}, 2, "43974388", ("user1", 0, 1, 12805)),
        ("ubccr_all_fields_21.10.psv", {"gpus_per_node": 4}, 1, "7957382", ("user001", 4, 1, 56)),
        ("json_slurm_21_8_8.json", {}, 1, "55978384", ("user1", 1, 1, 86301)),
        ("json_slurm_23_2_6.json", {"running": "keep"}, 1, "4", ("user3", 2, 1, 83853331)),
        ("json_slurm_23_11_5.json", {"running": "keep"}, 1, "4", ("user3", 2, 1, 102228976)),
    ],
)
def test_real_output_is_read_and_simulates(sacct, name, selection, count, job, values):
    result = sacct(SAMPLES / "sacct" / name, **selection)
    assert (len(result.jobs), result.column("user", "gpus", "nodes", "duration")[job]) == (count, values)
    assert not any("lines" in reason for reason in result.skipped)
    (trial := Trial(result.scenario)).run()
    assert not trial.simulation.unfinished
