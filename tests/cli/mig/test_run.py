"""`rota mig run`, through the real `pynvml` against the stand-in library, and on an emulated card."""

import csv
import json
import os
import signal
import subprocess
import sys

import psutil
import pytest

from rota._errors import InputError
from rota._mig.running.logbook import Logbook
from rota._mig.task_file import Task, read_whole_table
from rota._model.geometry import GEOMETRIES
from tests.support.nvml import NO_PERMISSION
from tests.support.runs import PATIENCE, is_running, until

# The command itself, with less patience for an instance that stays in use.
ROTA = """
from rota._hardware.cards import Keeper
Keeper.__init__.__kwdefaults__["patience"] = 0.2
from rota._cli import main
main()
"""
TELL = 'echo "$CUDA_VISIBLE_DEVICES" > "$ROTA_TASK_NAME.new"; mv "$ROTA_TASK_NAME.new" "$ROTA_TASK_NAME"'
HOLD = f"{TELL}; until [ -e go ]; do sleep 0.01; done"


class Lab:
    def __init__(self, folder, environment):
        self.folder, self.environment, self.process = folder, environment, None

    def add(self, name, size, command):
        """A task that runs at one size only."""
        with (self.folder / "tasks.csv").open("a", newline="") as file:
            if not file.tell():
                file.write("task,1,2,3,4,command\n")
            csv.writer(file).writerow([name, *(1 if each == size else "-" for each in (1, 2, 3, 4)), command])

    def start(self, *flags):
        with (self.folder / "said").open("w") as said:
            self.process = subprocess.Popen(
                [sys.executable, "-c", ROTA, "mig", "run", "tasks.csv", "--json", *flags],
                cwd=self.folder,
                env=os.environ | self.environment | {"ROTA_HOME": str(self.folder / "home")},
                stdout=subprocess.PIPE,
                stderr=said,
            )

    def finish(self, status=0):
        out, _ = self.process.communicate(timeout=PATIENCE)
        assert self.process.returncode == status, self.said
        assert "Traceback" not in self.said
        return {task["task"]: task for task in json.loads(out)["tasks"]} if out else {}

    def run(self, *flags, status=0):
        self.start(*flags)
        return self.finish(status)

    @property
    def said(self):
        return (self.folder / "said").read_text()

    def told(self, name):
        until((self.folder / name).exists)
        return (self.folder / name).read_text().strip()

    def release(self):
        (self.folder / "go").touch()


@pytest.fixture
def card(nvml, tmp_path):
    card = nvml.mig_card(tmp_path / "driver", "A30")
    yield card
    assert "nvmlDeviceSetMigMode" not in card.calls()


@pytest.fixture
def lab(card, tmp_path):
    lab = Lab(tmp_path, card.environment)
    yield lab
    if lab.process:
        lab.process.kill()
        lab.process.communicate()


def test_a_failure_stops_no_other_task_and_a_resumed_run_repeats_only_it(lab, card):
    lab.add("wide", 4, 'echo "$ROTA_SLICES $CUDA_VISIBLE_DEVICES"; echo x >> count')
    lab.add("../<b>", 1, "echo broken >&2; test -e go || exit 3")
    tasks = lab.run("--html", "run.html", status=1)
    assert [(task["state"], task["exit_status"]) for task in tasks.values()] == [("succeeded", 0), ("failed", 3)]
    assert (lab.folder / "tasks-logs/1-wide.log").read_text().startswith("4 MIG-")
    assert "| broken" in lab.said
    assert "../&lt;b&gt;" in (lab.folder / "run.html").read_text()
    assert card.instances() == {}
    lab.release()
    assert [task["state"] for task in lab.run("--resume", "--html", "run.html").values()] == ["skipped", "succeeded"]
    page = (lab.folder / "run.html").read_text()
    assert "of 2, 1 in an earlier run" in page
    assert "every task ended" in page
    assert lab.told("count") == "x"


def test_rows_that_arrive_get_new_instances_while_a_busy_one_is_untouched(lab, card):
    lab.add("long", 2, HOLD)
    lab.start("--follow")
    busy = lab.told("long")
    lab.add("bad", 1, "")
    lab.add("half", 2, TELL)
    lab.add("small", 1, TELL)
    assert len({busy, lab.told("half"), lab.told("small")}) == 3
    assert busy in card.instances()
    lab.release()
    until(lambda: "3 of 3 done" in lab.said)
    lab.process.terminate()
    assert list(lab.finish()) == ["long", "half", "small"]
    assert lab.said.count("line 3: Task 'bad' has no command") == 1
    assert card.instances() == {}


def test_instances_that_rota_did_not_make_are_left_alone_and_planned_around(lab, card):
    foreign = card.add("1g.6gb", 1)
    lab.add("fits", 2, "true")
    lab.add("whole", 4, "true")
    tasks = lab.run(status=1)
    assert (tasks["fits"]["state"], tasks["fits"]["slice"]) == ("succeeded", 2)
    assert "other instances hold the slices" in tasks["whole"]["cause"]
    assert list(card.instances()) == [foreign]


def test_a_task_whose_instance_was_erased_is_queued_again(lab, card):
    lab.add("task", 4, f"test -e go && exit; {HOLD}; exit 1")
    lab.start()
    lab.told("task")
    card.erase()
    lab.release()
    assert lab.finish()["task"]["attempts"] == 2
    assert "task is queued again: its instance vanished" in lab.said
    assert card.instances() == {}


def test_a_card_in_no_table_is_read_from_nvml(lab, nvml):
    lab.environment = nvml.mig_card(lab.folder / "other", "X9").environment
    lab.add("left", 3, f"{TELL}; until [ -e right ]; do sleep 0.01; done")
    lab.add("right", 3, f"{TELL}; until [ -e left ]; do sleep 0.01; done")
    assert {task["slice"] for task in lab.run().values()} == {0, 3}


def test_an_instance_that_stays_in_use_is_set_aside_and_reported(lab, card):
    lab.add("sticky", 1, HOLD)
    lab.start("--follow")
    stuck = lab.told("sticky")
    card.set_in_use(stuck)
    lab.release()
    lab.add("whole", 4, TELL)
    until(lambda: "is set aside" in lab.said)
    lab.add("half", 2, TELL)
    until(lambda: "half succeeded" in lab.said)
    lab.process.terminate()
    assert lab.finish(128 + signal.SIGTERM)["whole"]["state"] == "waiting"
    assert "is still in use" in lab.said.splitlines()[-3]
    assert list(card.instances()) == [stuck]


def test_a_card_that_creates_nothing_fails_the_tasks_with_its_reason(lab, card):
    card.fail("nvmlDeviceCreateGpuInstanceWithPlacement", NO_PERMISSION)
    lab.add("task", 2, "true")
    assert "root" in lab.run(status=1)["task"]["cause"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGKILL])
def test_no_process_or_instance_outlives_a_run_that_is_stopped(lab, card, number):
    lab.add("task", 2, f"test -e go && exit; trap 'touch saved; exit 0' TERM; setsid sleep 600 & {HOLD}")
    lab.start()
    lab.told("task")
    family = psutil.Process(lab.process.pid).children(recursive=True)
    lab.process.send_signal(number)
    if number == signal.SIGKILL:
        lab.finish(-number)
        until(lambda: not any(map(is_running, family)))
        assert len(card.instances()) == 1
        lab.release()
        lab.run()
    else:
        assert lab.finish(128 + number)["task"]["state"] == "stopped"
        assert (lab.folder / "saved").exists()
        assert not any(map(is_running, family))
    assert card.instances() == {}


def test_several_emulated_cards_share_a_batch(lab):
    for name, other in ("ab", "ba"):
        lab.add(name, 4, f"{TELL}; until [ -e {other} ]; do sleep 0.01; done")
    tasks = lab.run("--emulate", "A30", "--gpus", "2", "--follow", "--idle", "0s")
    assert {task["gpu"] for task in tasks.values()} == {0, 1}


def test_a_table_to_run_needs_commands(tmp_path):
    (tmp_path / "tasks.csv").write_text("task,1\na,5\n")
    with pytest.raises(InputError, match="line 1: the header lacks 'command'"):
        read_whole_table(tmp_path / "tasks.csv", GEOMETRIES["A30"], to_run=True)


def test_a_logbook_has_one_writer_and_survives_a_line_cut_short(tmp_path):
    task, logbook = Task("a", {1: 1}, "true"), Logbook(tmp_path, resume=False)
    logbook.add_success(task)
    with pytest.raises(InputError, match="Another run"):
        Logbook(tmp_path, resume=False)
    logbook.close()
    with (tmp_path / "succeeded.jsonl").open("a") as file:
        file.write('{"format": 1, "ta')
    logbook = Logbook(tmp_path, resume=True)
    logbook.close()
    assert not logbook.take_earlier_success(Task("a", {1: 1}, "false"))
    assert [logbook.take_earlier_success(task) for _ in range(2)] == [True, False]
