import json
import subprocess
from pathlib import Path

import pytest

from rota._executors.base import Rank
from rota._model.job_settings import JobSettings
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.runs import bash, python
from tests.support.supervising import AS_NOBODY, needs_accounts, workplace_of

AWKWARD = """
    cd $ROTA_SCRATCH; mkdir -p shut/in; touch shut/in/file $'new\\nline' $ROTA_RUN_DIR/junk; mkfifo pipe
    deep=$(printf 'd/%.0s' {1..1200}); mkdir -p $deep && chmod 0 shut/in shut . && echo made
"""


@pytest.fixture
def settings(tmp_path):
    (tmp_path / "scratch").mkdir()
    return JobSettings(scratch=str(tmp_path / "scratch"))


def test_each_rank_has_a_private_scratch_folder_that_is_its_temporary_one(runs, settings):
    source = "import json, os, tempfile as t; print(json.dumps([t.gettempdir(), os.stat(t.gettempdir()).st_mode]))"
    job = runs.run(python(source), python(source), settings=settings, environment={"TMPDIR": "/var/tmp"}).job
    seen = [json.loads(runs.log(job, rank)) for rank in range(2)]
    assert seen == [[str(workplace_of(runs, job, rank) / "scratch"), 0o40700] for rank in range(2)]
    assert seen[0] != seen[1]
    assert workplace_of(runs, job).parent == Path(settings.scratch)


def test_a_temporary_folder_that_was_asked_for_is_heeded(runs):
    ended = runs.run(Rank(Member("n0", ()), bash("echo $TMPDIR"), variables={"TMPDIR": "/var/tmp"}))
    assert runs.log(ended.job) == "/var/tmp\n"


@pytest.mark.parametrize("who", [{}, pytest.param(AS_NOBODY, marks=needs_accounts)], ids=["own", "nobody"])
def test_scratch_is_removed_however_deep_or_shut(runs, who):
    job = runs.run(bash(AWKWARD), **who).job
    assert runs.log(job) == "made\n"
    assert not workplace_of(runs, job).exists()


@pytest.mark.parametrize("ending", ["stopped", "node down", "supervisor killed"])
def test_scratch_is_gone_by_the_time_any_end_is_reported(runs, settings, ending):
    job = runs.launch_until_ready(bash("touch $ROTA_SCRATCH/data; echo ready; sleep 60"), settings=settings)
    if ending == "stopped":
        runs.executor.stop(job, 1)
    elif ending == "node down":
        runs.executor.fail_node(job, 1, "n0")
    else:
        runs.supervisor(job).kill()
    runs.wait(job)
    assert list(Path(settings.scratch).iterdir()) == []


def test_a_missing_scratch_disk_is_the_nodes_fault(runs):
    ended = runs.run(("true",), settings=JobSettings(scratch=str(runs.folder / "nvme")))
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n0")
    assert f"no scratch folder can be made in {runs.folder}/nvme" in ended.detail


def test_what_is_mounted_in_scratch_is_not_emptied(tmp_path):
    if subprocess.run(["unshare", "--mount", "true"], capture_output=True, check=False).returncode:
        pytest.skip("this account cannot make a mount namespace")
    (tmp_path / "data").mkdir()
    (tmp_path / "data" / "kept").touch()
    source = """
        import pathlib, subprocess
        from rota._supervisor.workplace import Workplace
        place = Workplace(pathlib.Path("place").absolute())
        place.create(None)
        (place.scratch / "in" / "data").mkdir(parents=True)
        (place.scratch / "junk").touch()
        for point in (place.scratch / "in" / "data", place.marks):
            subprocess.run(["mount", "--bind", "data", point], check=True)
        print(place.remove(), (place.scratch / "junk").exists())
    """
    assert subprocess.check_output(["unshare", "--mount", *python(source)], cwd=tmp_path) == b"False False\n"
    assert (tmp_path / "data" / "kept").exists()
