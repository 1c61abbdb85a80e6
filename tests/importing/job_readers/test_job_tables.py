"""Histories in a table, or in the Standard Workload Format."""

import csv
import io
import random
from functools import partial

import pytest

from rota._errors import InputError
from rota._import.folder import read_manifest
from tests.support.histories import imported
from tests.support.reference import SAMPLES, needs

TRACES = SAMPLES.parent / "traces"
SWF = """\
; UnixStartTime: 1772442000
; TimeZoneString: Europe/Oslo
; MaxProcs: 64
1 10  5 100 16 -1 -1 16 600 -1 1 3 2 -1 -1 -1 -1 -1
1 10  5  40 16 -1 -1 16 600 -1 2 3 2 -1 -1 -1 -1 -1
2 30 -1 2.5 -1 -1 -1  3  -1 -1 0 -1 -1 -1 -1 -1 -1 -1
3 40  9  -1  1 -1 -1  1  -1 -1 5 3 2 -1 -1 -1 -1 -1
"""


@pytest.fixture
def table(tmp_path):
    return partial(imported, tmp_path, "csv")


@pytest.mark.parametrize(
    "text",
    [
        "id,submit,start,duration,gpus\na,0,60,5400,2\nb,30,30,90,1\nTotal,30,90,5490,3\n",
        "Last month\n\nJob ID;Num GPUs;Arrival (min);Wait;Run time (h)\na;2;0;1m;1,5\n;;;;\nb;1;0,5;0;0,025\n",
        "name,created_at,started_at,finished_at,gres\n"
        "a,2026-03-02 09:00:00,2026-03-02 09:01:00,2026-03-02 10:31:00,gpu:a100:2\n"
        "b,2026-03-02 09:00:30,2026-03-02 09:00:30,2026-03-02 09:02:00,gpu:1\n",
        "job,submit_time,end_time,elapsed,gpu\na,1772442000000,1772447460000,01:30:00,2\n"
        "b,1772442030000,1772442120000,90s,1\n",
    ],
)
def test_the_usual_names_and_units_give_the_same_jobs(table, text):
    result = table(text)
    assert result.column("submit", "duration", "gpus") == {"a": (0, 5400, 2), "b": (30, 90, 1)}
    assert [record.start for record in result.recorded.values()] == [60, 30]


def test_other_columns_are_mapped_and_a_bare_number_needs_its_unit(table):
    text, mapped = "when,took,cards,team,nodes\n5,90,2,a/b,gpu-7\n", ["submit=when,gpus=cards", "nodes="]
    with pytest.raises(InputError, match=r"--map submit=COLUMN --map duration=COLUMN\. There are: 'when', 'took'"):
        table(text)
    with pytest.raises(InputError, match=r"line 2, column took: '90' has no unit. Add --map duration=took:s"):
        table(text, mapped=[*mapped, "duration=took"])
    with pytest.raises(InputError, match="begins with 'when,took', which names no known column"):
        table("when,took\n5,90\n")
    result = table(text, mapped=[*mapped, "duration=took:m"])
    assert result.column("submit", "duration", "gpus", "project") == {"line2": (5, 5400, 2, "a/b")}


@pytest.mark.parametrize(
    ("rows", "mapped", "message"),
    [
        ("03/04/2026,5,1\n", [], "'03/04/2026' is ambiguous"),
        ("1,x,1\n2,5,-1\n", [], "(?s)line 2, column duration: 'x'.*line 3, column gpus: '-1'"),
        ("1772442000,5,1\n60,5,1\n", [], "unlike the times before it"),
        ("46083.5,5,1\n", [], "spreadsheet's dates"),
        ("1,5,1\n", ["gpus=gpuz"], "no column 'gpuz'. Did you mean 'gpus'"),
        ("1,5,1\n", ["cards=gpus"], "Write --map gpus=cards"),
    ],
)
def test_what_is_wrong_or_ambiguous_is_named(table, rows, mapped, message):
    with pytest.raises(InputError, match=message):
        table(f"submit,duration,gpus\n{rows}", mapped=mapped)


@pytest.mark.parametrize("seed", range(15))
def test_names_stay_text_and_an_import_of_an_import_changes_nothing(table, seed):
    draw = random.Random(seed)
    names = ["007", "1e5", "no", "null", "=1+1", "-x", "@a", 'a "b", c', "é;|", "#1", "share", "a: b", "1.0", "~"]
    rows = [(name, draw.choice(names), draw.choice(names), at, 1.25, 1) for at, name in enumerate(names)]
    text = io.StringIO()
    writer = csv.writer(text, delimiter=draw.choice(",;\t"))
    writer.writerows([("id", "user", "project", "submit", "duration", "gpus"), *rows])
    result = table(text.getvalue())
    assert result.column("user", "project") == {row[0]: row[1:3] for row in rows}
    written = (result.folder / "jobs.csv").read_text()
    assert "\n=" not in written and ",=" not in written
    assert table(written).jobs == result.jobs


def test_a_standard_workload_keeps_its_clock_size_and_waits(tmp_path):
    result = imported(tmp_path, "swf", SWF, cpus_per_gpu=2)
    assert result.column("submit", "duration", "gpus", "min_runtime", "project", "user") == {
        "1": (0, 100, 8, 600, "group2", "user3"),
        "2": (20, 2.5, 2, 3600, "default", "unknown"),
    }
    assert [record.start for record in result.recorded.values()] == [5, None]
    assert (result.scenario.cluster.gpus, sum(result.skipped.values())) == (32, 2)
    assert read_manifest(result.folder).clock.write(0) == "2026-03-02 10:00 CET"


def test_a_short_line_of_a_standard_workload_is_refused(tmp_path):
    with pytest.raises(InputError, match="line 8: '4 50 0' has 3 of the 18 numbers"):
        imported(tmp_path, "swf", SWF + "4 50 0\n")


@needs(TRACES)
@pytest.mark.parametrize(
    ("kind", "name", "jobs", "gpu_hours"),  # as counted with awk
    [
        ("csv", "venus_jobs.csv.gz", 23859, 601983),
        ("csv", "itp_cluster04.csv.gz", 15802, 705683),
        ("swf", "NASA-iPSC-1993-3.1-cln.swf.gz", 18066, 131733),
    ],
)
def test_real_traces_keep_their_totals(tmp_path, kind, name, jobs, gpu_hours):
    read = imported(tmp_path, kind, TRACES / name).jobs.values()
    assert (len(read), round(sum(job.gpus * job.duration for job in read) / 3600)) == (jobs, gpu_hours)
