import pytest

from rota._api.nodes import NodeOrder, ResumeOrder
from rota._api.request import JobRequest
from rota._files.scenario import read_scenario
from rota._model.cluster import NodeState
from rota._model.scenario import Fault, FaultKind
from rota._model.units import HOUR
from rota._scheduler.events import Exit
from rota._server.answers import exports
from rota._server.jobs.intake import Caller
from rota._simulator.trial import Trial
from tests.support.control import emulated


def test_simulating_the_history_repeats_it(control, export):
    began = control.now
    first, second = control.submit(gpus=8, min_runtime=4 * HOUR), control.submit(gpus=8, project="b")
    third = control.submit(gpus=2, after=[second])
    for job in (first, second, third):
        control.pass_time(HOUR)
        control.end(job)
    control.pass_time(1)
    trial = Trial(read_scenario(export()[0]))
    trial.run()
    live = [control.job(job).attempts[0] for job in (first, second, third)]
    simulated = [(attempt.start, attempt.end) for attempt in trial.simulation.attempts]
    assert simulated == [(attempt.started_at - began, attempt.ended_at - began) for attempt in live]


def test_an_arrays_limit_becomes_a_chain_and_a_wait_for_the_array_a_wait_for_its_last_task(control, export):
    control.submit(array="0-2%2")
    control.submit(dependency="afterok:1")
    control.submit(dependency="after:4")
    for task in (2, 4, 3):
        control.pass_time(HOUR)
        control.end(task)
    jobs = read_scenario(export()[0]).jobs
    assert {job.name: job.after for job in jobs} == {"2": "", "3": "", "4": "2", "5": "3", "6": ""}


def test_the_time_that_a_job_took_to_stop_is_not_counted_as_work(control, export):
    job = control.submit(gpus=8, min_runtime=0)
    control.pass_time(100)
    claimant = control.submit(gpus=8)
    control.pass_time(50)
    control.end(job, Exit.SUCCESS)
    control.end(claimant)
    control.pass_time(20)
    control.end(job)
    assert read_scenario(export()[0]).jobs[0].duration == 120


def test_it_says_what_it_assumed_and_left_out(control, export):
    control.end(control.submit(), Exit.FAILURE, 1)
    control.end(control.submit(project="b"))
    running = control.submit(gpus=8, time_limit=5 * HOUR, memory=1 << 30)
    control.cancel(control.submit())
    control.pass_time(HOUR)
    control.start(emulated(projects="a"))
    folder, assumed = export()
    assert "1 job that did not complete" in assumed
    assert "1 job that ended without running" in assumed
    assert "cannot run them: job 2" in assumed
    assert "1 unfinished job" in assumed
    assert "nodes, budgets or policy changed" in assumed
    last = read_scenario(folder).jobs[-1]
    assert (last.name, last.duration, last.memory) == (str(running), 5 * HOUR, 1 << 30)


def test_changes_in_a_nodes_state_become_faults(control, export):
    control.submit()
    control.pass_time(10)
    control.orders.take_out(NodeState.DRAIN, NodeOrder(("n0",)))
    control.pass_time(50)
    assert read_scenario(export()[0]).faults == [Fault("n0", 10, 60, FaultKind.DRAIN)]
    control.pass_time(40)
    control.orders.resume(ResumeOrder(("n0",)))
    control.pass_time(HOUR)
    assert read_scenario(export()[0]).faults == [Fault("n0", 10, 100, FaultKind.DRAIN)]


@pytest.mark.parametrize("user", ["007", "=cmd()", "a,b", "NA", "Zoë"])
def test_a_users_name_stays_the_text_that_it_was(control, export, user):
    control.controller.submit(JobRequest(["train"], project="a"), Caller(user, "/"))
    folder, _ = export()
    assert read_scenario(folder).jobs[0].user == user
    assert ",=" not in (folder / "jobs.csv").read_text()


def test_a_server_with_no_jobs_gives_a_scenario_with_none(export):
    assert read_scenario(export()[0]).jobs == []


def test_pages_of_history_neither_skip_nor_repeat_a_job(control):
    ids = [control.submit() for _ in range(5)]
    seen, cursor = [], 0
    while cursor is not None:
        page = exports.past_jobs(control.controller.present(), (), cursor, limit=2)
        seen, cursor = [*seen, *(job.spec.id for job in page.jobs)], page.next
    assert seen == ids[::-1]
