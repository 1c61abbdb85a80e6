import signal
import sys
import time
from pathlib import Path

import pytest

from tests.support.runs import PATIENCE, until

DEMO = Path(__file__).parents[2] / "examples" / "demo" / "demo.py"


@pytest.fixture
def demo(live):
    live.program = [sys.executable, str(DEMO)]
    live.env["TMPDIR"] = str(live.folder)
    yield live
    until(lambda: not live.processes())
    assert not list(live.folder.iterdir())
    assert not live.home.path.exists()


def test_the_demo_resumes_a_job_and_delivers_each_budget(demo):
    began = time.monotonic()
    out = demo().stdout
    assert time.monotonic() - began < 60
    assert "resumed from step" in out
    for row in out.splitlines()[-3:]:
        _, budget, delivered, _ = row.replace("%", "").split()
        assert int(delivered) == pytest.approx(int(budget), abs=12), out


def test_an_interrupted_demo_leaves_nothing_behind(demo):
    run = demo.spawn()
    until(lambda: " 0s " in run.stdout.readline() or run.poll() is not None)
    run.send_signal(signal.SIGINT)
    assert run.wait(PATIENCE) == 130
