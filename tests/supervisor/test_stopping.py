import shutil
import time
from signal import Signals

import pytest

from rota._scheduler.events import Exit
from tests.support.runs import bash, is_running, python, until

TRAINER = """
import signal, subprocess, sys, time

def checkpoint(number, _):
    signal.signal(number, signal.SIG_DFL)  # a second signal would be fatal
    print(f"got {signal.Signals(number).name}")  # in one write, as a wrapper may be printing too
    time.sleep(0.3)  # long enough for anything that would cut it short
    assert loader.poll() is None
    print("saving")
    open("checkpoint", "w").close()
    sys.exit()

loader = subprocess.Popen(["sleep", "600"])
for number in (signal.SIGTERM, signal.SIGUSR1, signal.SIGINT):
    signal.signal(number, checkpoint)
print("ready")
while True:
    time.sleep(0.01)
"""


@pytest.fixture(autouse=True)
def trainer(runs):
    (runs.folder / "train.py").write_text(TRAINER)


@pytest.mark.parametrize("stop_signal", [Signals.SIGTERM, Signals.SIGUSR1, Signals.SIGINT])
def test_the_chosen_signal_reaches_the_trainer_and_spares_its_data_loader(runs, stop_signal):
    job = runs.launch_until_ready(("python", "train.py"), stop_signal=stop_signal)
    ended = runs.stop(job)
    assert (ended.exit, ended.exit_code, ended.killed_after_grace) == (Exit.SUCCESS, 0, False)
    assert runs.log(job) == f"ready\ngot {stop_signal.name}\nsaving\n"
    assert runs.processes() == []


@pytest.mark.parametrize(
    "script",
    [
        "python train.py; touch evaluated",
        "sh -c 'python train.py; touch evaluated'; touch evaluated",
        "python train.py 2>&1 | tee copy.log; touch evaluated",
        "trap 'exit 1' TERM; python train.py; touch evaluated",
        "trap 'echo bye' EXIT; python train.py; touch evaluated",
        "python train.py & wait; touch evaluated",
        "setsid -w python train.py; touch evaluated",
        pytest.param(
            r"printf 'all:\n\tpython train.py; touch evaluated\n' > Makefile; exec make",
            marks=pytest.mark.skipif(not shutil.which("make"), reason="make is not installed"),
        ),
    ],
)
def test_a_checkpoint_finishes_under_a_wrapper_that_goes_no_further(runs, script):
    job = runs.launch_until_ready(bash(script))
    assert not runs.stop(job).killed_after_grace
    assert (runs.folder / "checkpoint").exists()
    assert not (runs.folder / "evaluated").exists()
    assert runs.log(job).count("got SIGTERM") == 1


def test_a_job_without_a_handler_ends_at_once(runs):
    ended = runs.stop(runs.launch_until_ready(bash("echo ready; sleep 600; true")))
    assert (ended.exit, ended.exit_code) == (Exit.FAILURE, 143)
    assert ended.detail == "It was ended by SIGTERM after it was told to stop."


def test_a_daemon_that_ignores_the_signal_does_not_prolong_the_stop(runs):
    job = runs.launch_until_ready(bash("(trap '' TERM; echo ready; exec setsid sleep 600) & wait"))
    until(lambda: "sleep" in [process.name() for process in runs.processes()])
    assert not runs.stop(job).killed_after_grace
    assert runs.processes() == []


def test_a_job_that_ignores_the_signal_is_killed_when_its_grace_runs_out(runs):
    job = runs.launch_until_ready(bash("trap '' TERM; echo ready; sleep 600"), grace=0.3)
    signalled = time.time()
    ended = runs.stop(job)
    assert (ended.exit, ended.exit_code, ended.killed_after_grace) == (Exit.FAILURE, 137, True)
    assert ended.at >= signalled + 0.3


def test_the_grace_period_runs_out_while_the_server_is_away(runs):
    job = runs.launch_until_ready(bash("trap '' TERM; echo ready; sleep 600"), grace=0.3)
    runs.executor.stop(job, 1)
    runs.executor.close()
    until(lambda: not runs.processes())
    runs.start_executor()
    runs.executor.recover([(job, 1)])
    assert runs.wait(job).killed_after_grace


def test_repeating_a_stop_sends_no_second_signal(runs):
    job = runs.launch_until_ready(("python", "train.py"))
    runs.executor.stop(job, 1)
    runs.wait_for_output(job, "got")
    runs.restart()
    runs.stop(job)
    assert runs.log(job).count("got") == 1


def test_a_job_that_ended_before_the_signal_could_be_sent_has_finished(runs):
    job = runs.launch_until_ready(bash("echo ready; until [ -e go ]; do sleep 0.01; done"))
    supervisor = runs.supervisor(job)
    [main] = supervisor.children()
    supervisor.suspend()
    try:
        runs.executor.stop(job, 1)
        runs.restart()  # by now the order has been sent
        (runs.folder / "go").touch()
        until(lambda: not is_running(main))
    finally:
        supervisor.resume()
    assert runs.stop(job).exit is Exit.FINISHED


def test_a_stop_right_after_the_launch_is_not_missed(runs):
    jobs = [runs.launch(python("import time; time.sleep(600)")) for _ in range(5)]
    assert [runs.stop(job).exit_code for job in reversed(jobs)] == [143] * 5


def test_a_shutdown_lets_the_job_checkpoint_and_does_not_pass_for_success(runs):
    job = runs.launch_until_ready(("python", "train.py"))
    runs.supervisor(job).terminate()
    assert runs.wait(job).exit is Exit.LOST
    assert (runs.folder / "checkpoint").exists()
