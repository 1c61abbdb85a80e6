"""Values in commands, as real shells see them."""

import shutil
import subprocess
from itertools import islice

import pytest

from rota._ensemble.commands.plan import fill
from rota._ensemble.commands.points import listed_axis, parse_axis, points
from rota._ensemble.commands.template import Template
from rota._errors import InputError

AWKWARD = [
    "2",
    "plain",
    "two  words",
    "",
    "it's",
    'a "b"',
    "$(touch x) `touch x`; touch x",
    "*",
    "a\\b\\",
    "{v}",
    "é\nEOF\nb",
]


@pytest.mark.parametrize("shell", [shell for shell in ("sh", "bash") if shutil.which(shell)])
@pytest.mark.parametrize(
    ("line", "expected"),
    [
        ("printf %s. {v}", "%s."),
        ("printf '[%s]' {v}>&1 $NOT_SET{v}", "[%s][%s]"),
        ("printf '[%s]' a{v}b {v}", "[a%sb][%s]"),
        ("printf '[%s]' 'a {v} b'", "[a %s b]"),
        ('printf "[%s]" "it\'s {v}"', "[it's %s]"),
        ('printf "[%s]" "$(printf "(%s)" {v}) {v}"', "[(%s) %s]"),
        ("printf '[%s]' \"`printf '(%s)' {v}`\"", "[(%s)]"),
        ("printf '[%s]' \\' {v} $((1 << 2)) {v}", "['][%s][4][%s]"),
        ("# it's a comment\nprintf '[%s]' {v}", "[%s]"),
        ("cat <<EOF\nit's {v}\nEOF\nprintf '[%s]' {v}", "it's %s\n[%s]"),
        ("echo 1 | awk '{{print}}' | awk '{print $1}'; printf '[%s]' ${NOT_SET} {v}", "1\n[%s]"),
    ],
)
def test_a_value_stays_one_argument_wherever_it_stands_in_a_shell_line(tmp_path, shell, line, expected):
    template = Template(line, ["v"])
    script = "\n".join(template.fill([value]) for value in AWKWARD)
    ran = subprocess.run([shell, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert ran.stdout == "".join(expected.replace("%s", value) for value in AWKWARD)
    assert not list(tmp_path.iterdir())


def test_a_list_of_arguments_takes_values_as_they_are():
    assert Template(("run", "--x={v}", "{}", "{w}"), ["w", "v"]).fill(["", "a {w}"]) == ("run", "--x=a {w}", "{}", "")


def test_a_command_does_not_depend_on_the_order_of_the_parameters():
    line = "echo {a} > {b}"
    assert Template(line, ["a", "b"]).fill(["1", "2"]) == Template(line, ["b", "a"]).fill(["2", "1"])


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("echo {sead}", "Did you mean 'seed'"),
        ("echo ${seed}", "is a variable of the shell"),
        ("cat <<'E'\n{seed}\nE", "marker is quoted"),
        ("echo \\{seed}", "follows a backslash"),
        ("echo $(({seed} + 1))", "'x' is not a whole number"),
    ],
)
def test_a_placeholder_that_cannot_work_is_refused(line, cause):
    with pytest.raises(InputError, match=cause):
        fill(line, [listed_axis("seed", ["1", "x"])], None)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("1..3", ["1", "2", "3"]),
        ("3..-3..3", ["3", "0", "-3"]),
        ("08..10", ["08", "09", "10"]),
        ("0..0.35..0.1", ["0.0", "0.1", "0.2", "0.3"]),
        ('1e-3, 007,"a,b",../x', ["1e-3", "007", "a,b", "../x"]),
    ],
)
def test_lists_and_ranges_give_their_values(text, values):
    axis = parse_axis("v", text)
    assert [value for (value,) in points([axis])] == values


@pytest.mark.parametrize("text", ["", "1..", "1...5", "{1..5}", "0..1.5", "1..5..0", "1..3,7", '"a'])
def test_what_is_nearly_a_range_is_refused(text):
    with pytest.raises(InputError):
        parse_axis("v", text)


def test_a_huge_grid_is_never_written_out():
    tasks = fill(("f", "{a}", "{b}"), [parse_axis("a", "1..1000000"), parse_axis("b", "1..1000000")], None)
    assert (tasks.count, next(iter(tasks))) == (10**12, (1, ("f", "1", "1")))
    assert list(islice(points([*tasks.axes, parse_axis("c", "x,y")]), 1, 3)) == [["1", "1", "y"], ["1", "2", "x"]]
