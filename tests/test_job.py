import subprocess
from signal import Signals

import pytest

from rota._scheduler.events import Exit
from tests.support.runs import python

POLL = """
import time
from rota import job

print("ready")
while not job.should_stop():
    time.sleep(0.01)
time.sleep(0.1)  # the signal follows the mark
print("saved")
"""


def test_outside_rota_it_changes_nothing(tmp_path):
    source = """
        import signal
        from rota import job

        job.finished()
        job.heartbeat()
        job.checkpointed()
        print(job.should_stop(), job.attempt(), signal.getsignal(signal.SIGTERM) is signal.SIG_DFL)
    """
    assert subprocess.check_output(python(source), env={}, cwd=tmp_path, text=True) == "False 1 True\n"
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("stop_signal", [Signals.SIGTERM, Signals.SIGINT, Signals.SIGUSR2])
def test_a_script_that_only_polls_survives_the_signal(runs, stop_signal):
    job = runs.launch_until_ready(python(POLL), stop_signal=stop_signal)
    assert runs.stop(job).exit is Exit.SUCCESS
    assert runs.log(job) == "ready\nsaved\n"


def test_the_programs_own_handler_is_kept(runs):
    handler = "import signal; signal.signal(signal.SIGTERM, lambda *_: print('mine'))\n"
    job = runs.launch_until_ready(python(handler + POLL))
    runs.stop(job)
    assert runs.log(job) == "ready\nmine\nsaved\n"


@pytest.mark.parametrize("status", [0, 1])
def test_work_declared_finished_after_the_signal_is_complete(runs, status):
    ended = runs.stop(runs.launch_until_ready(python(f"{POLL}job.finished(); exit({status})"), python(POLL)))
    assert (ended.exit, ended.exit_code) == (Exit.FINISHED, 0)


def test_declaring_finished_does_not_hide_a_crash(runs):
    assert runs.run(python("from rota import job; job.finished(); exit(2)")).exit_code == 2


def test_a_signal_from_anyone_else_still_ends_the_process(runs):
    job = runs.launch_until_ready(python(POLL))
    [process] = runs.processes()
    process.terminate()
    assert runs.wait(job).exit_code == 143


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_helper_process_can_still_be_terminated_during_a_stop(runs, method):
    (runs.folder / "train.py").write_text(f"""
import multiprocessing, time
from rota import job

def load():
    print("ready")
    while True:
        time.sleep(0.01)

if __name__ == "__main__":
    job.should_stop()
    multiprocessing.get_context({method!r}).Process(target=load, daemon=True).start()
    while not job.should_stop():
        time.sleep(0.01)
    time.sleep(0.1)
""")
    assert runs.stop(runs.launch_until_ready(("python", "train.py"))).exit is Exit.SUCCESS


def test_it_can_be_imported_from_a_thread(runs):
    source = """
        from concurrent.futures import ThreadPoolExecutor
        ThreadPoolExecutor().submit(__import__, "rota.job").result()
    """
    assert runs.run(python(source)).exit is Exit.FINISHED
