import time

import pytest

from rota._supervisor.monitoring import checkpoints
from rota._supervisor.records import RunFolder
from tests.support.runs import bash, python
from tests.support.supervising import AS_NOBODY, needs_accounts, public_folder


def test_one_rank_can_report_a_checkpoint_for_all(runs):
    assert runs.run(("true",), python("from rota import job; job.checkpointed()")).checkpointed
    assert not runs.run(python("from rota import job; job.heartbeat()")).checkpointed


@pytest.mark.parametrize(
    ("path", "script", "seen"),
    [
        ("old/a.pt", "echo 2 > old/a.pt", True),
        ("last.pt", "mv old/a.pt last.pt", True),
        ("old", "mkdir old/step-9; echo 2 > old/step-9/shard", True),
        ("old", "cat old/a.pt; mkdir old/step-9", False),
        ("old/a.pt", "touch old/b.pt", False),
        ("missing", "true", False),
    ],
)
def test_only_a_change_to_the_checkpoint_file_or_within_its_folder_counts(runs, path, script, seen):
    (runs.folder / "old").mkdir()
    (runs.folder / "old/a.pt").write_text("1")
    # Files are stamped by a clock that lags by up to a tick.
    assert runs.run(bash(f"sleep 0.02; {script}"), checkpoint_file=path).checkpointed is seen


@needs_accounts
@pytest.mark.parametrize(("mode", "seen"), [(0o755, True), (0o700, False)])
def test_the_checkpoint_file_is_examined_with_the_jobs_rights(runs, mode, seen):
    with public_folder() as folder:
        folder.chmod(mode)
        job = runs.launch_until_ready(bash("echo ready; sleep 60"), checkpoint_file=f"{folder}/a.pt", **AS_NOBODY)
        time.sleep(0.02)
        (folder / "a.pt").touch()
        assert runs.stop(job).checkpointed is seen


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_look_that_hangs_is_given_up(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints, "PATIENCE", 0.1)
    monkeypatch.setattr(checkpoints, "_look", lambda *_: time.sleep(600))
    run = RunFolder(tmp_path)
    assert not checkpoints.has_changed(tmp_path, 0, None, run)
    assert "could not be examined" in run.log.read_text()
