import psutil
import pytest

from rota._executors.base import Rank
from rota._model.job_settings import JobSettings
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.runs import PATH, bash, is_running, until
from tests.support.supervising import folder_of, workplace_of


def scripts(runs, before="", after="", **timeouts):
    """They work in the test's folder."""
    commands = {
        name: bash(f"cd {runs.folder}; {text}") for name, text in [("before", before), ("after", after)] if text
    }
    return JobSettings(**commands, **timeouts)


def held_until(mark):
    return f"echo $$ >pid.tmp; mv pid.tmp pid; until [ -e {mark} ]; do sleep 0.02; done"


def held_script(runs):
    until((runs.folder / "pid").exists)
    return psutil.Process(int((runs.folder / "pid").read_text()))


def test_scripts_surround_the_job_with_its_facts_and_none_of_its_environment(runs):
    facts = "$ROTA_JOB_ID $ROTA_ATTEMPT $ROTA_NODE $ROTA_GPUS ${ROTA_EXIT_CODE-none} ${OWN-clean}"
    settings = scripts(
        runs, f"echo before {facts} >$ROTA_SCRATCH/story; echo private", f"cat $ROTA_SCRATCH/story; echo after {facts}"
    )
    rank = Rank(Member("n7", (2, 3)), bash("echo job >>$ROTA_SCRATCH/story; exit 4"), variables={"OWN": "x"})
    ended = runs.run(rank, settings=settings, environment={"PATH": PATH, "OWN": "y"})
    assert (ended.exit_code, runs.log(ended.job)) == (4, "")
    assert folder_of(runs, ended.job).scripts_log.read_text().splitlines() == [
        "private",
        "before 1 1 n7 2,3 none clean",
        "job",
        "after 1 1 n7 2,3 4 clean",
    ]


@pytest.mark.parametrize(
    ("trouble", "timeout", "cause"), [("exit 3", 60, "exited with status 3"), ("sleep 60", 1.5, "did not end within")]
)
def test_a_failed_before_is_its_nodes_fault_and_no_rank_runs(runs, trouble, timeout, cause):
    before = f"if [ $ROTA_NODE = n0 ]; then {trouble}; fi"
    settings = scripts(runs, before, "touch after.$ROTA_NODE", before_timeout=timeout)
    ended = runs.run(("touch", "ran"), ("touch", "ran"), settings=settings)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n0")
    assert ended.detail.startswith(f"Node n0 could not start it: its before script {cause}")
    assert {path.name for path in runs.folder.iterdir()} >= {"after.n0", "after.n1"}
    assert not (runs.folder / "ran").exists()


def test_a_slow_before_holds_up_no_other_launch_and_can_be_stopped(runs):
    job = runs.launch(("touch", "ran"), settings=scripts(runs, held_until("never")))
    script = held_script(runs)
    assert runs.run(("true",)).exit is Exit.FINISHED
    ended = runs.stop(job)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, None)
    assert not is_running(script)
    assert not (runs.folder / "ran").exists()


@pytest.mark.parametrize("supervisor_dies", [False, True])
def test_the_end_is_reported_only_after_the_after_script(runs, supervisor_dies):
    settings = scripts(runs, after=f"echo once; {held_until('go')}")
    job = runs.launch_until_ready(bash("echo ready; sleep 60"), settings=settings)
    runs.supervisor(job).kill() if supervisor_dies else runs.executor.stop(job, 1)
    held_script(runs)
    runs.restart()
    runs.executor.recover([(job, 1)])
    assert runs.run(("true",)).exit is Exit.FINISHED
    assert runs.report(job) is None
    (runs.folder / "go").touch()
    runs.wait(job)
    assert folder_of(runs, job).scripts_log.read_text() == "once\n"
    assert not workplace_of(runs, job).exists()


def test_an_after_that_hangs_is_killed_and_leaves_the_jobs_result_alone(runs):
    job = runs.launch(("true",), settings=scripts(runs, after="sleep 60", after_timeout=0.2))
    assert runs.wait(job).exit is Exit.FINISHED
    assert "its after script did not end within 0.2 s" in runs.log(job)
    assert runs.processes() == []
