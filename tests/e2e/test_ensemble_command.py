"""`rota ensemble`, through the real command."""

import json
import os
import pty
import signal
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from rota._ensemble.journal.report import Report
from tests.support.browser import needs_chromium, opened
from tests.support.runs import PATIENCE, until

EXAMPLES = Path(__file__).parents[2] / "examples" / "ensembles"
HELD = "echo held >> ran; until [ -e go ]; do sleep 0.05; done"


def ran(live):
    log = live.folder / "ran"
    return Counter(log.read_text().split() if log.exists() else ())


def status(live, *which):
    return live.json("ensemble", "status", *which)


def succeeded(folder):
    """Without the cost of a command, for waiting."""
    journal = folder / ".rota-ensembles" / "tasks.txt.journal"
    return Report(journal).progress.succeeded if journal.exists() else 0


def write_held(live, others=30):
    """One task waits for the file `go`, and the others end at once."""
    live.write("tasks.txt", "\n".join([HELD, *(f"echo {number} >> ran" for number in range(others))]))
    return Counter(map(str, range(others)))


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_the_same_command_resumes_and_repeats_only_the_interrupted_task(live, how):
    others = write_held(live)
    command = ("ensemble", "run", "tasks.txt", "--workers", 2)
    first = live.spawn(*command)
    until(lambda: ran(live).keys() > others.keys() and succeeded(live.folder) == 30)
    assert status(live, "tasks.txt")["state"] == "running"
    assert "Another run is using" in live.refused(*command, "--fresh")
    first.send_signal(how)
    _, said = first.communicate(timeout=PATIENCE)
    if how == signal.SIGINT:
        assert (first.returncode, said.splitlines()[-1]) == (130, "rota: To resume, run the same command again.")
    until(lambda: not live.processes())
    assert status(live).items() >= {"state": "interrupted", "tasks": 31, "left": 1, "failed": 0}.items()

    live.write("go")
    assert "31 of 31 tasks succeeded" in live(*command).stderr
    assert ran(live) == others + Counter(held=2)


def test_a_preempted_job_resumes_its_ensemble(lab):
    folder = lab.folder / "ensemble"
    folder.mkdir()
    (folder / "tasks.txt").write_text("\n".join([HELD, *(f"echo {number} >> ran" for number in range(10))]))
    command = (*lab.program, "ensemble", "run", "tasks.txt", "--workers", "2", "--fresh")
    job = lab.submit(*command, gpus=4, min_runtime=0, folder=str(folder))
    until(lambda: succeeded(folder) == 10 and "held" in (folder / "ran").read_text())
    funded = lab.submit("touch", str(folder / "go"), gpus=8, nodes=2)
    assert lab.client.wait(funded, PATIENCE).state == "completed"
    ended = lab.client.wait(job, PATIENCE)
    assert [attempt.outcome for attempt in ended.attempts] == ["preempted", "completed"], lab.log(job)
    assert "10 of 11 tasks succeeded, 1 left" in lab.log(job, attempt=1)
    assert Counter((folder / "ran").read_text().split()) == Counter(map(str, range(10))) + Counter(held=2)


def test_failures_are_listed_and_only_they_run_again(live):
    live.write("tasks.txt", "echo a >> ran; echo fine\n\necho b >> ran; echo why >&2; test -e fixed\nno-such-program\n")
    assert "1 of 3 tasks succeeded, 2 failed" in live("ensemble", "run", "tasks.txt", status=1).stderr
    failures = live.json("ensemble", "failures")
    assert [(each["task"], each["status"]) for each in failures] == [("3", 1), ("4", 127)]
    assert "  $ echo b >> ran; echo why >&2; test -e fixed\n  | why\n" in live("ensemble", "failures").stdout
    assert live("ensemble", "output", 1).stdout == "fine\n"

    live.write("fixed")
    live.write("tasks.txt", "echo c >> ran\n" + (live.folder / "tasks.txt").read_text().replace("no-such-program", ""))
    live("ensemble", "run", "tasks.txt", status=1)
    assert ran(live) == Counter("abc")
    assert [each["task"] for each in live.json("ensemble", "failures")] == ["4"]
    assert live("ensemble", "output", 2).stdout == "fine\n"
    live("ensemble", "run", "tasks.txt", "--retry-failed")
    assert (ran(live), status(live)["state"]) == (Counter("abbc"), "succeeded")
    live("ensemble", "run", "tasks.txt", "--fresh")
    assert ran(live) == Counter("aabbbcc")


def test_values_arrive_as_single_arguments(live):
    live.write("rows.csv", 'name,other\n"a b; touch x",1\n$(touch x),2\n"it\'s ""so""",3\n')
    live("ensemble", "run", "--rows", "rows.csv", "--grid", "n=1..1", "--", "printf '[%s]' {name} \"{name}-{n}\"")
    values = ["a b; touch x", "$(touch x)", 'it\'s "so"']
    assert live("ensemble", "output").stdout.splitlines() == [f"{n}: [{v}][{v}-1]" for n, v in enumerate(values, 1)]


def test_a_group_waits_for_others_and_is_not_run_if_they_fail(live):
    groups = {
        "last": {"command": "echo last >> ran", "after": ["second"]},
        "second": {"command": "test $(wc -l < ran) = 3 && test $WORD = ok", "after": "first", "env": {"WORD": "no"}},
        "first": {"command": "sleep 0.1; echo {n} >> ran", "grid": {"n": "1..3"}},
    }
    live.write("plan.yaml", json.dumps({"groups": groups}))
    assert "Group last was not run: it comes after second" in live("ensemble", "run", "plan.yaml", status=1).stderr
    assert (ran(live), status(live)["state"]) == (Counter("123"), "failed")
    live.write("plan.yaml", json.dumps({"groups": groups}).replace('"no"', '"ok"'))
    live("ensemble", "run", "plan.yaml", "--retry-failed")
    assert ran(live) == Counter([*"123", "last"])


def test_it_stops_at_the_limit_on_failures_however_large_the_grid(live):
    result = live("ensemble", "run", "--grid", "n=1..1000000000", "--max-failures", 3, "--", "false", "{n}", status=1)
    assert "Stopped at the limit of 3 failures" in result.stderr


def test_a_dry_run_and_wrong_input_leave_nothing_behind(live):
    assert (
        live("ensemble", "run", "--dry-run", "--grid", "v=a b,c", "--", "touch", "{v}").stdout
        == "touch 'a b'\ntouch c\n"
    )
    assert "gone.txt does not exist" in live.refused("ensemble", "run", "gone.txt")
    assert "--workers: '0' is less than 1" in live.refused("ensemble", "run", "gone.txt", "--workers", 0)
    assert "No ensemble has run" in live.refused("ensemble", "status")
    assert not list(live.folder.iterdir())


def test_a_terminal_gets_a_bar(live):
    live.write("tasks.txt", f"true\n{HELD}\n")
    screen, terminal = pty.openpty()
    command = [*live.program, "ensemble", "run", "tasks.txt", "--workers", "2"]
    with subprocess.Popen(command, cwd=live.folder, env=live.env | {"TERM": "xterm"}, stderr=terminal) as process:
        os.close(terminal)
        seen = b""
        while b"[############            ] 1 of 2 done" not in seen:
            seen += os.read(screen, 1000)
        live.write("go")
    os.close(screen)
    assert process.returncode == 0


@needs_chromium
def test_the_plot_is_drawn_and_commands_stay_text_in_it(live):
    live.write("tasks.txt", "sleep 0.3\nfalse '</script><img src=x id=planted>'\n")
    live("ensemble", "run", "tasks.txt", status=1)
    live("ensemble", "plot")
    with opened(live.folder / "ensemble.html") as shown:
        page = shown.wait_for_selector("body[data-drawn]").inner_html()
    assert "&lt;img src=x id=planted&gt;" in page
    assert 'id="planted"' not in page
