"""Files of commands, tables and YAML files."""

import pytest

from rota._ensemble.commands.plan import fill, read_commands
from rota._ensemble.commands.plan_file import read_plan
from rota._ensemble.commands.points import parse_axis
from rota._ensemble.settings import Options, Settings
from rota._errors import InputError


def saved(folder, name, text, encoding="utf-8"):
    (folder / name).write_bytes(text.encode(encoding))
    return folder / name


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_commands_keep_their_lines_however_the_file_was_saved(tmp_path, encoding):
    text = "#!/bin/sh\r\n\r\n  echo é \r\necho a \\\r\n  b\r\necho c\\\\\r\necho d"
    commands = read_commands(saved(tmp_path, "c.txt", text, encoding))
    assert list(commands) == [(3, "echo é"), (4, "echo a   b"), (6, "echo c\\\\"), (7, "echo d")]


def test_rows_are_found_below_a_title_among_other_columns_and_crossed_with_the_grid(tmp_path):
    table = saved(tmp_path, "t.csv", 'Samples\n\nNotes;Sample Name;T;t\nx;"a;b";007;1\n;;;\ny;c;;2\n')
    tasks = fill(("f", "{sample_name}", "{T}", "{n}"), [parse_axis("n", "1,2")], table)
    assert [command[1:] for _, command in tasks] == [
        ("a;b", "007", "1"), ("a;b", "007", "2"), ("c", "", "1"), ("c", "", "2"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a,c\n1,2\n", "line 1: the header lacks 'b'"),
        ("a,b,b\n1,2,3\n", "line 1: the column 'b' appears twice"),
        ("a,b\n1,2\n3\n", "line 3: '3' has 1 cell"),
        ("a,b\n1,2,3\n", "line 2: '3' is in a column with no header"),
        ("a;b\n1;0,5\n", "line 2, column b: '0,5' may be a number with a decimal comma"),
        ("a,b\n", "has no rows"),
    ],
)
def test_a_wrong_table_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        fill("f {a} {b}", [], saved(tmp_path, "t.csv", text))


def test_a_group_overrides_flags_which_override_the_top_of_the_file(tmp_path):
    saved(tmp_path, "more.txt", "\nthree\n")
    text = """\
order: [longest, arrival]
workers: 3
retries: 1
time_limit: 1m
groups:
  a: {command: [f, "{n}"], grid: {n: 1..2}, gpus: 1/4, retries: 5}
  b: {file: more.txt, after: a}
"""
    plan = read_plan(saved(tmp_path, "p.yaml", text), {"retries": 2}, {"workers": 4})
    a, b = plan.groups
    assert plan.settings == Settings(workers=4, order="longest,arrival")
    assert a.options == Options(gpus=0.25, retries=5, time_limit=60, env={})
    assert b.options == Options(retries=2, time_limit=60, env={})
    assert (list(a.tasks), list(b.tasks), b.after) == ([(1, ("f", "1")), (2, ("f", "2"))], [(2, "three")], ("a",))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("command: f\ngpu: 1", "line 2: unknown key 'gpu'. Did you mean 'gpus'"),
        ("command: f\ngpus: 1.5", "line 2: gpus: '1.5' is neither a whole number of GPUs nor a part"),
        ("command: f\ntime_limit: 5", "line 2: time_limit: '5' has no unit"),
        ("command: f\norder: fastest", "line 2: order: Unknown order"),
        ("command: f\ncores: 2\nmpi: 4", "4 MPI ranks on a node need as many cores"),
        ("grid: {n: 1..2}\ncommand: [f, {n}]", r"line 2: command\[1\]: .* Put it in quotes"),
        ("command: f {n}\ngrid: {n: [1..2]}", "line 2: grid.n: write a range without brackets"),
        ("groups:\n  a: {command: f, after: c}", "line 2: groups.a.after: there is no group 'c'"),
        ("groups:\n  a: {command: f, after: b}\n  b: {command: f, after: a}", "a after b after a"),
        ("groups:\n  a: {cores: 2}", "line 2: groups.a: there is nothing to run"),
        ("file: gone.txt", "line 1: file: .*gone.txt does not exist"),
    ],
)
def test_a_wrong_yaml_file_is_refused_with_its_line(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_plan(saved(tmp_path, "p.yaml", text), {}, {})
