"""`rota mig generate` and `rota.mig.generate`."""

import json
from functools import partial

import pytest

from rota._errors import InputError
from rota._mig.task_file import read_tasks
from rota._mig.workloads import generate_batch
from rota._model.geometry import GEOMETRIES
from rota.mig import generate


@pytest.fixture
def command(run_here):
    return partial(run_here, "mig", "generate")


def test_a_named_mix_gives_the_benchmarks_batch():
    assert generate(15, "rl_good", seed=1000) == generate_batch(15, "rl_good", 1000, (1, 2, 3, 4, 7))


def test_own_shares_say_how_many_tasks_scale_and_how_long_they_take():
    batch = generate(200, {7: 70, 1: 30}, memory_bound=0, seconds=(300, 600))
    assert batch == generate(200, {1: 30, 2: 0, 7: 70}, memory_bound=0, seconds=(300.0, 600.0))
    # A task that wastes at most a tenth of each slice added is 5.52 to 7 times as fast on seven.
    assert sum(5.5 < times[1] / times[7] < 7.001 for times in batch) == 140
    assert all(300 <= times[1] <= 600 for times in batch)


def test_the_table_reads_back_as_the_same_tasks(command, tmp_path):
    flags = "--count", 12, "--gpu", "a30", "--mix", "1=25, 4=75%", "--seconds", "300-2h", "--seed", 7
    assert command(*flags, "--out", tmp_path / "t.csv")[0] == 0
    names, batch = read_tasks(tmp_path / "t.csv", GEOMETRIES["A30"], 1)
    assert list(batch.times) == generate(12, {1: 25, 4: 75}, "A30", seed=7, seconds=(300, 7200))
    assert len(set(names)) == 12
    assert command(*flags)[1] == (tmp_path / "t.csv").read_text()
    assert json.loads(command(*flags, "--json")[1]) == json.loads(json.dumps(batch.times))


def test_a_file_that_is_there_is_kept(command, tmp_path):
    (tmp_path / "t.csv").write_text("measured")
    status, _, complaint = command("--out", tmp_path / "t.csv")
    assert (status, (tmp_path / "t.csv").read_text()) == (2, "measured")
    assert "exists already" in complaint


@pytest.mark.parametrize(
    ("flag", "value", "cause"),
    [
        ("--mix", "mixed", "mixed_wide"),
        ("--mix", "1=50,7=40", "add up to 90"),
        ("--mix", "1=50,5=50", "names size 5"),
        ("--mix", "1=50,1=50", "given twice"),
        ("--mix", "1=0.5,7=0.5", "whole percentage"),
        ("--count", "0", "count of tasks"),
        ("--memory-bound", "101", "memory-bound"),
        ("--seconds", "100-1", "a least and then a most"),
        ("--seconds", "-5", "not a range"),
    ],
)
def test_a_bad_flag_is_explained(command, flag, value, cause):
    status, printed, complaint = command(flag, value)
    assert (status, printed) == (2, "")
    assert cause in " ".join(complaint.split())


@pytest.mark.parametrize("wrong", [{"mix": [50, 50]}, {"seconds": 5}, {"seconds": "1-9"}, {"seed": None}])
def test_arguments_of_the_wrong_kind_are_input_errors(wrong):
    with pytest.raises(InputError):
        generate(5, **wrong)
