import psutil

from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._scheduler.events import Exit
from tests.support.runs import bash, is_running, until

SLEEPER = bash("echo ready; sleep 600")
FAILS_ON_CUE = bash("echo ready; until [ -e go ]; do sleep 0.01; done; exit 5")


def test_an_attempt_runs_once_however_often_it_is_launched(runs):
    launch = runs.describe(bash("echo ran >> count"))
    runs.executor.launch(launch)
    runs.executor.launch(launch)
    first = runs.wait(launch.job)
    runs.restart()
    runs.reports.clear()
    runs.executor.launch(launch)
    assert runs.wait(launch.job) == first
    assert (runs.folder / "count").read_text() == "ran\n"


def test_an_attempt_stopped_before_its_launch_never_runs(runs):
    launch = runs.describe(bash("touch ran"))
    ended = runs.stop(launch.job)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, None)
    runs.executor.launch(launch)
    until(lambda: len(runs.reports) == 2)
    assert not (runs.folder / "ran").exists()
    assert runs.executor.inspect(launch.job, 1) is None


def test_a_gang_ends_when_its_last_rank_does(runs):
    job = runs.launch(bash("echo one"), bash("until [ -e go ]; do sleep 0.01; done; echo two"))
    until((runs.run_folder(job, 0) / "end.json").exists)
    assert runs.report(job) is None
    (runs.folder / "go").touch()
    assert runs.wait(job).exit is Exit.FINISHED
    assert (runs.log(job, 0), runs.log(job, 1)) == ("one\n", "two\n")


def test_no_rank_runs_if_one_cannot_be_prepared(runs):
    (runs.run_folder(1, rank=1) / "output.log").mkdir(parents=True)
    ended = runs.run(*[bash("touch ran")] * 3)
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n1")
    assert "Node n1 could not start it" in ended.detail
    assert not (runs.folder / "ran").exists()


def test_a_gpu_that_the_machine_lacks_fails_the_launch(runs):
    runs.restart(emulated=False, gpu_ids=["GPU-a"])
    ended = runs.run(Rank(Member("n0", (1,)), ("true",)))
    assert ended.exit is Exit.NOT_LAUNCHED
    assert ended.detail == "Node n0 could not start it: this machine has no GPU 1."


def test_one_failed_rank_stops_the_rest_even_with_no_server(runs):
    job = runs.launch_until_ready(SLEEPER, FAILS_ON_CUE, SLEEPER)
    runs.executor.close()
    (runs.folder / "go").touch()
    until(lambda: not runs.processes())
    runs.start_executor()
    runs.executor.recover([(job, 1)])
    ended = runs.wait(job)
    assert (ended.exit, ended.exit_code, ended.failed_rank, ended.failed_node) == (Exit.FAILURE, 5, 1, "n1")
    assert ended.detail == "Rank 1 on n1 exited with status 5."


def test_a_dead_launcher_is_replaced_and_takes_no_job_with_it(runs):
    job = runs.launch_until_ready(SLEEPER)
    launcher = runs.supervisor(job).parent()
    assert launcher.parent() == psutil.Process()
    launcher.kill()
    until(lambda: not is_running(launcher))
    assert runs.run(("true",)).exit is Exit.FINISHED
    assert runs.stop(job).exit_code == 143


def test_many_jobs_leave_no_descriptor_open(runs):
    runs.run(("true",))
    before = psutil.Process().num_fds()
    jobs = [runs.launch(("true",), ("true",)) for _ in range(20)]
    assert {runs.wait(job).exit for job in jobs} == {Exit.FINISHED}
    assert psutil.Process().num_fds() <= before
