"""`rota mig profile`, and plans for a card that is read through NVML."""

import json
import os
import signal
import subprocess
import sys
from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._hardware.cards import EmulatedCard, Keeper
from rota._mig.profile_file import NamedCommand, TimesTable, read_commands
from rota._mig.profiling import Profiler
from rota._mig.task_file import read_whole_table
from rota._model.geometry import GEOMETRIES
from tests.support.nvml import StandIn
from tests.support.runs import until

A30 = GEOMETRIES["A30"]
NEEDS_TWO = '[ "$ROTA_SLICES" -ge 2 ] || { echo CUDA out of memory; exit 1; }'


@pytest.fixture(scope="module")
def nvml(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def card(nvml, tmp_path):
    card = nvml.mig_card(tmp_path / "driver", "A30")
    yield card
    assert "nvmlDeviceSetMigMode" not in card.calls()


@pytest.fixture
def start(card, tmp_path):
    def start(*words, program=("-m", "rota", "mig")):
        return subprocess.Popen(
            [sys.executable, *program, *words],
            cwd=tmp_path,
            env=os.environ | card.environment | {"ROTA_HOME": str(tmp_path / "home")},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )

    return start


@pytest.fixture
def profiler(tmp_path):
    with Keeper(EmulatedCard(A30, time_scale=0), tmp_path) as keeper:
        yield Profiler(keeper, repeats=2, time_limit=20)


def test_each_size_is_measured_on_its_own_instance_and_one_that_fails_is_unable(card, start, tmp_path):
    line = f'echo "$CUDA_VISIBLE_DEVICES" >> seen; {NEEDS_TWO}'
    process = start("profile", "--name", "=fit", "--repeats", "2", "--out", "tasks.csv", "--", line)
    assert "size 1: unable, as it exited with status 1: CUDA out of memory" in process.communicate()[1]
    (task,) = read_whole_table(tmp_path / "tasks.csv", A30, to_run=True)
    assert (process.returncode, task.name, list(task.times), task.command) == (0, "=fit", [2, 4], line)
    assert (tmp_path / "seen").read_text().split() == [f"MIG-mig0-{serial}" for serial in (1, 2, 2, 3, 3)]
    assert card.instances() == {}


def test_foreign_instances_are_worked_around_and_a_broken_command_spoils_no_other(card, start, tmp_path):
    foreign = card.add("1g.6gb", 0)
    (tmp_path / "commands.csv").write_text("task,command\nbroken,exit 3\nfine,true\n")
    process = start("profile", "--from", "commands.csv", "--repeats", "1")
    output, messages = process.communicate()
    header, row = output.splitlines()
    assert (process.returncode, header) == (1, "task,1,2,4,command")
    assert row.startswith("fine,0.")
    assert row.endswith(",-,true")
    assert "no place for size 4" in messages
    assert "No size could run 'broken'" in messages
    assert list(card.instances()) == [foreign]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_the_command_and_removes_its_instance(card, start, tmp_path, number):
    process = start("profile", "--", "echo $$ > pid.new; mv pid.new pid; exec sleep 60")
    until((tmp_path / "pid").exists)
    process.send_signal(number)
    assert "Traceback" not in process.communicate()[1]
    assert (process.returncode, card.instances()) == (128 + number, {})
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "pid").read_text()), 0)


def test_a_cards_measured_times_are_used_in_later_plans_for_it(card, start, tmp_path):
    (cost,) = json.loads(start("profile", "--sizes", "4", "--json").communicate()[0])["costs"]
    assert 0 < cost["create_s"] != A30.create_s[4]
    (tmp_path / "tasks.csv").write_text("task,4\na,5\n")
    plan = json.loads(start("plan", "tasks.csv", "--card", "0", "--json").communicate()[0])
    assert plan["makespan"] == pytest.approx(5 + cost["create_s"])
    read = start("import rota.mig; print(rota.mig.read_card().create_s)", program=["-c"]).communicate()[0]
    assert read == f"{ {**A30.create_s, 4: cost['create_s']} }\n"
    assert card.instances() == {}


def test_the_time_is_that_of_the_command(profiler):
    (trial,) = profiler.trials("sleep 0.05", [2])
    assert len(trial.seconds) == 2
    assert 0.05 <= min(trial.seconds) <= trial.median <= max(trial.seconds)


def test_a_program_that_does_not_exist_is_tried_at_one_size_only(profiler):
    (trial,) = profiler.trials("./no-such-program", [1, 2, 4])
    assert "status 127" in trial.failure


def test_a_run_past_the_time_limit_rules_its_size_out(tmp_path):
    with Keeper(EmulatedCard(A30, time_scale=0), tmp_path) as keeper:
        (trial,) = Profiler(keeper, repeats=3, time_limit=0.05).trials("sleep 60", [1])
    assert (trial.median, trial.failure) == (None, "it ran past the time limit of 0.05 s")


def test_rows_are_added_in_the_tables_own_style_and_nothing_in_it_is_lost(tmp_path):
    path = tmp_path / "tasks.csv"
    path.write_text('# May\ntask;1;2;command\na;2,5;1,5;"x\n# y"\n# doubtful\nb;9;8;\n')
    again, new = NamedCommand("b", "run b"), NamedCommand("c", "run; c", "7G")
    table = TimesTable(path, A30, [2, 4], [again, new])
    table.put(again, {2: 7.25, 4: None})
    table.put(new, {2: 1.234, 4: 1})
    assert path.read_text() == (
        '# May\ntask;1;2;command;memory;4\na;2,5;1,5;"x\n# y";;-\n# doubtful\n'
        'b;9;7,2500;run b;;-\nc;-;1,2340;"run; c";7G;1,0000\n'
    )
    assert read_whole_table(path, A30, to_run=True)[2].times == {2: 1.234, 4: 1}
    with pytest.raises(InputError, match="has a task 'b' with another command"):
        TimesTable(path, A30, [1], [replace(again, line="other")])


def test_a_column_of_the_users_own_is_kept(tmp_path):
    path, new = tmp_path / "tasks.csv", NamedCommand("b", "run")
    path.write_text('Task,1 (s),Remarks,command\na,2,"slow, really",x\n')
    TimesTable(path, A30, [1], [new]).put(new, {1: 3})
    assert path.read_text() == 'Task,1 (s),Remarks,command\na,2,"slow, really",x\nb,3.0000,,run\n'


def test_a_bad_table_of_commands_is_refused_by_line(tmp_path):
    (tmp_path / "commands.csv").write_text("task,command\na,true\na,false\nb,\n")
    with pytest.raises(InputError, match=r"(?s)line 3.*listed twice.*line 4.*has no command"):
        read_commands(tmp_path / "commands.csv", A30)
