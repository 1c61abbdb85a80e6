"""`rota mig plan`, and the table that it reads."""

import json
import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest

from rota._errors import InputError
from rota._mig.planners import PLANNERS
from rota._mig.task_file import read_tasks
from rota._model.geometry import GEOMETRIES
from rota.mig import plan

EXAMPLE = Path(__file__).parents[3] / "examples/mig/tasks.csv"


@pytest.fixture
def read(tmp_path):
    def read(text, gpu="A100"):
        (tmp_path / "tasks.csv").write_text(text)
        names, batch = read_tasks(tmp_path / "tasks.csv", GEOMETRIES[gpu], 1)
        return dict(zip(names, batch.times, strict=True))

    return read


@pytest.fixture
def command(run_here):
    return partial(run_here, "mig", "plan")


def test_a_dash_an_absent_column_or_too_little_memory_rules_out_a_size(read):
    tasks = read("task,1,2,7,memory\na,-,5,inf,\nb,9,5,2,10G\nc,2m,1m30s,2,-\n")
    assert tasks == {"a": {2: 5}, "b": {2: 5, 7: 2}, "c": {1: 120, 2: 90, 7: 2}}


def test_columns_for_another_kind_of_gpu_are_passed_over(read):
    assert read("task,1,2,3,4,7\na,8,5,,3,\n", "A30") == {"a": {1: 8, 2: 5, 4: 3}}


@pytest.mark.filterwarnings("ignore::rota._errors.InputWarning")
def test_columns_of_the_users_own_are_passed_over(read):
    assert read("Unnamed: 0,Task,Remarks,1,2,comment,Team members\n0,a,slow,8,5,,ann\n") == {"a": {1: 8, 2: 5}}


@pytest.mark.parametrize("title", ["3g", "size 3", "memroy", "Memory (GB)", "gpu_mem", "comand"])
def test_a_column_that_may_be_a_size_or_a_limit_under_a_wrong_name_is_refused(read, title):
    with pytest.raises(InputError, match="line 1: unknown column"):
        read(f"task,1,{title}\na,8,5\n")


def test_a_strange_column_where_a_size_is_missing_is_refused(read):
    with pytest.raises(InputError, match="unknown column 'two'"):
        read("task,1,two,4\na,8,5,3\n", "A30")


def test_a_table_from_a_german_spreadsheet_reads_the_same(read):
    assert read("Zeiten\n\nTask;1 (s);2 (s)\na;1.200;7,5\n") == {"a": {1: 1200, 2: 7.5}}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("b,5,-3,", "size 2: '-3' is negative"),
        ("b,5,,", "size 2: the time is missing"),
        ("b,5", "size 2: the time is missing"),
        ("b,soon,3,", "size 1: 'soon' is not a time"),
        ("b,nan,3,", "size 1: 'nan' is not a time"),
        ("b,-,-,", "fits no size"),
        ("b,5,3,11G", "fits no size: it needs 11 GB"),
        ("b,5,3,11", "memory: '11' is not a memory size"),
    ],
)
def test_a_bad_row_is_named_with_its_file_and_line(read, row, cause):
    with pytest.raises(InputError, match=rf"tasks\.csv, line 3: Task 'b'.*{cause}"):
        read(f"task,1,2,memory\na,5,3,\n{row}\n")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("task,1\n", "has no tasks"), ("task\na\n", "names no size"), ("task,5\na,1\n", "unknown column '5'")],
)
def test_a_table_with_nothing_to_plan_says_so(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read(text)


def test_a_row_of_totals_is_not_planned_as_a_task(read):
    with pytest.raises(InputError, match="line 4: 'Total' looks like the sum"):
        read("task,1\na,5\nb,3\nTotal,8\n")
    assert "sum" in read("task,1\na,5\nb,3\nsum,2\n")


def test_json_is_the_plan_that_python_gives(command, tmp_path):
    (tmp_path / "tasks.csv").write_text("task,1,2,4\na,9,5,3\nb,-,4,4\nc,2,2,2\n")
    status, out, _ = command(tmp_path / "tasks.csv", "--gpu", "a30", "--gpus", 2, "--json")
    times = [{1: 9, 2: 5, 4: 3}, {2: 4, 4: 4}, {1: 2, 2: 2, 4: 2}]
    assert (status, json.loads(out)) == (0, plan(times, "A30", gpus=2).to_dict())


def test_the_plan_shows_each_step_with_its_slices(command, tmp_path):
    (tmp_path / "tasks.csv").write_text("task,3,4\nleft,-,10\nright,9,-\n")
    _, out, _ = command(tmp_path / "tasks.csv", "--planner", "far")
    assert [line.split() for line in out.splitlines() if " run " in line] == [
        ["0.21", "10.21", "####...", "4", "run", "left"],
        ["0.41", "9.41", "....###", "3", "run", "right"],
    ]
    assert "the last ends at 10.21 s" in out


def test_planners_are_shown_side_by_side(command):
    rows = [line.split() for line in command(EXAMPLE, "--planner", "all")[1].splitlines()[1 : len(PLANNERS) + 1]]
    assert [row[0] for row in rows] == list(PLANNERS)
    assert (rows[0][0], rows[0][3]) == ("search", "0.0%")
    assert list(json.loads(command(EXAMPLE, "--planner", "whole,far", "--json")[1])) == ["whole", "far"]


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [("--planner", "mizo", "Did you mean 'miso'"), ("--gpu", "V100", "V100"), ("--gpus", 0, "number of GPUs")],
)
def test_a_wrong_flag_exits_with_2_and_prints_no_plan(command, flag, value, cause):
    status, out, error = command(EXAMPLE, flag, value)
    assert (status, out) == (2, "")
    assert cause in error


def test_listing_the_commands_does_not_load_the_planners():
    script = "import sys, rota._cli; rota._cli.app_for('--help'); sys.exit('rota._mig' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0


def test_html_draws_each_planner_and_leaves_the_json_alone(command, tmp_path):
    status, printed, _ = command(EXAMPLE, "--planner", "far,whole", "--json", "--html", tmp_path / "plans.html")
    page = (tmp_path / "plans.html").read_text()
    assert status == 0
    for name, each in json.loads(printed).items():
        assert f"<h3>{name} <span>{each['makespan']:.2f} s" in page


def test_html_does_not_replace_the_table_and_names_a_path_that_cannot_be_written(command, tmp_path):
    (table := tmp_path / "tasks.csv").write_text("task,1\na,1\n")
    assert command(table, "--html", table)[0] == 2
    assert table.read_text() == "task,1\na,1\n"
    status, _, complaint = command(table, "--html", table / "plan.html")
    assert status == 2
    assert "cannot be written" in " ".join(complaint.split())
    assert command(table, "--html", tmp_path / "new/plan.html")[0] == 0


def test_a_name_that_the_locale_cannot_print_is_escaped(tmp_path):
    (table := tmp_path / "tasks.csv").write_text("task,1\nZoë,1\n", encoding="utf-8")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    words = [sys.executable, "-m", "rota", "mig", "plan", table, "--planner", "whole"]
    assert rb"run Zo\xeb" in subprocess.run(words, env=ascii_only, capture_output=True, check=True).stdout
