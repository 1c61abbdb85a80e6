import os
import time

import pytest

from rota._executors.node import NodeRuns
from rota._executors.peers import Peers
from rota._executors.specs import Site
from rota._model.job_settings import JobSettings
from rota._supervisor import control
from rota._supervisor.lease import Lease
from rota._supervisor.records import StopCause
from tests.support.runs import bash, until

STUBBORN = bash("trap 'echo stopping' TERM; echo ready; while true; do sleep 0.02; done")


def grant(file, seconds):
    file.with_suffix(".draft").write_text(f"{time.clock_gettime(time.CLOCK_BOOTTIME) + seconds}\n")
    file.with_suffix(".draft").rename(file)


@pytest.fixture
def lease(tmp_path):
    grant(tmp_path / "lease", 3600)
    return tmp_path / "lease"


@pytest.fixture
def launch(runs, lease):
    """Starts a run on a node that has the lease, and gives its folder."""
    node = NodeRuns(runs.root / "leased", Site(emulated=True, lease_file=str(lease)))
    node.open()

    def launch(command, **options):
        described = runs.describe(command, **options)
        folder = node.folder((described.job, 1))
        assert node.launch(Peers(described, ["127.0.0.1"], [20000], folder.peers_file), [0]) is None
        return folder.rank(0)

    yield launch
    node.close()


@pytest.mark.parametrize("in_grace", [False, True])
def test_a_run_is_killed_unwarned_once_its_lease_runs_out(launch, lease, in_grace):
    run = launch(STUBBORN)
    until(lambda: "ready" in run.log.read_text())
    if in_grace:
        pipe = control.connect(run)
        control.send(pipe, StopCause.ORDERED)
        os.close(pipe)
        until(lambda: "stopping" in run.log.read_text())
    grant(lease, 0)
    until(run.read_end)
    assert (run.read_end().stop_cause, run.read_end().status) == (StopCause.LEASE, -9)
    assert ("stopping" in run.log.read_text()) == in_grace
    assert run.log.read_text().endswith("until its lease ran out.\n")


@pytest.mark.parametrize("before", [(), ("sleep", "60")])
def test_nothing_starts_under_a_lease_that_has_run_out(runs, launch, lease, before):
    grant(lease, -1)
    run = launch(("touch", "ran"), settings=JobSettings(before=before, before_timeout=600))
    until(run.read_end)
    assert (run.read_end().stop_cause, run.read_end().status) == (StopCause.LEASE, None)
    assert not (runs.folder / "ran").exists()


def test_a_renewal_is_seen_before_the_old_deadline_is_acted_on(lease):
    grant(lease, -1)
    held = Lease(str(lease))
    grant(lease, 3600)
    assert not held.has_run_out()


@pytest.mark.parametrize("content", ["", "soon", "nan"])
def test_a_damaged_lease_starts_nothing_and_extends_nothing(lease, content):
    grant(lease, -1)
    held = Lease(str(lease))
    lease.write_text(content)
    assert held.has_run_out()
    with pytest.raises(OSError, match="cannot be read"):
        Lease(str(lease))
