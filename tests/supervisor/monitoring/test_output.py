import shutil
import subprocess
from pathlib import Path

import pytest

from rota._scheduler.events import Exit
from tests.support.runs import bash, python


def test_a_log_is_read_from_an_offset_while_the_job_runs(runs):
    job = runs.launch_until_ready(python("import time; print('get ready'); time.sleep(600)"))
    read = runs.executor.read_log
    assert read(job, 1, 0, offset=4, limit=5) == b"ready"
    assert read(job, 1, 0, offset=2**70) == b""
    assert read(job, 2, 0) == read(job, 1, 1) == b""


def test_a_flood_is_cut_short_but_keeps_its_last_lines(runs):
    runs.restart(log_limit=1000)
    log = runs.log(runs.run(bash("echo first; yes | head -c 20000000; echo last")).job)
    assert log.startswith("first\n") and log.endswith("last\n")
    assert f"rota: {20_000_011 - 1000 - 65536:,} bytes were dropped here: the log reached its size" in log


def test_a_flood_does_not_hold_up_a_stop(runs):
    runs.restart(log_limit=1000)
    job = runs.launch_until_ready(bash("trap '' TERM; yes ready"), grace=0.1)
    assert runs.stop(job).killed_after_grace


def test_a_job_that_closes_its_output_runs_on(runs):
    assert runs.run(bash("exec >&- 2>&-; sleep 0.1")).exit is Exit.FINISHED


def test_a_flood_fills_no_disk_and_on_a_full_one_a_job_ends_as_it_should_but_none_is_launched(tmp_path):
    on_small_disk = ["unshare", "-rm", "sh", "-c", 'mount -t tmpfs -o size=1m none "$0" && "$@"', tmp_path]
    if not shutil.which("unshare") or subprocess.run([*on_small_disk, "true"]).returncode:
        pytest.skip("a small disk cannot be mounted in a private namespace here")
    scenario = f"""
        from pathlib import Path
        from tests.support.runs import Runs, bash

        with Runs(Path({str(tmp_path)!r})) as runs:
            runs.run(bash("yes | head -c 5000000"))
            print(runs.run(bash("true")).exit_code)
            print(runs.run(bash("cat /dev/zero > filler; seq 100000; exit 7")).exit_code)
            print(runs.run(bash("true")).detail)
    """
    done = subprocess.run(
        [*on_small_disk, *python(scenario)], cwd=Path(__file__).parents[3], capture_output=True, text=True
    )
    assert done.stdout.startswith("0\n7\nNode n0 could not start it: [Errno 28] No space left on device"), done.stderr
