from rota._model.units import DAY, HOUR, NEVER
from rota._scheduler.policies import POLICIES
from rota._simulator.summary import summarise
from tests.support.traces import attempts, job

YEAR = 365 * DAY


def test_with_no_end_time_it_ends_with_the_last_job(simulate):
    trial = simulate(job("first"), job("second", submit=500), faults=[("n1", DAY, 2 * DAY, "down")])
    assert attempts(trial) == [("first", 0, 100, "completed"), ("second", 500, 600, "completed")]
    assert (trial.end, trial.simulation.stalled) == (600, False)


def test_an_attempt_that_outlasts_the_simulation_is_still_running(simulate):
    assert attempts(simulate(job("long", duration=DAY), until="1h")) == [("long", 0, HOUR, "running")]


def test_an_empty_trace_has_nothing_to_measure(simulate):
    summary = summarise(simulate())
    assert (summary.until, summary.figures.occupancy, summary.notes) == (0, None, ["The scenario has no jobs."])


def test_a_job_with_no_work_completes_at_once_and_frees_its_gpus(simulate):
    trial = simulate(job("nothing", duration=0), job("next"))
    assert attempts(trial) == [("nothing", 0, 0, "completed"), ("next", 0, 100, "completed")]


def test_a_job_with_no_gpu_runs_beside_one_that_has_them_all(simulate):
    trial = simulate(job("train"), job("prepare", submit=10, gpus=0))
    assert attempts(trial)[1] == ("prepare", 10, 110, "completed")


def test_a_preempted_job_keeps_its_work_and_pays_to_stop_and_restart(simulate):
    trial = simulate(job("free", duration=1000, min_runtime=0), job("funded", submit=400))
    assert attempts(trial) == [
        ("free", 0, 430, "preempted"),
        ("funded", 430, 530, "completed"),
        ("free", 530, 530 + 120 + 600, "completed"),
    ]


def test_a_job_that_finishes_just_as_it_could_be_signalled_has_completed(simulate):
    trial = simulate(job("exact", duration=HOUR), job("rival", submit=1, project="b"))
    assert attempts(trial) == [("exact", 0, HOUR, "completed"), ("rival", HOUR, HOUR + 100, "completed")]


def test_a_time_limit_counts_all_attempts(simulate):
    trial = simulate(job("limited", duration=DAY, min_runtime=0, time_limit=1000), job("funded", submit=400))
    assert attempts(trial)[2:] == [("limited", 530, 530 + 570 + 30, "timed_out")]
    assert summarise(trial).jobs.ended_early == 1


def test_a_job_that_finishes_at_its_time_limit_has_completed(simulate):
    assert attempts(simulate(job("exact", time_limit=100))) == [("exact", 0, 100, "completed")]


def test_a_job_may_wait_for_one_that_is_submitted_later(simulate):
    trial = simulate(job("third", after="second"), job("second", after="first"), job("first", submit=500))
    assert [(name, start) for name, start, _, _ in attempts(trial)] == [("first", 500), ("second", 600), ("third", 700)]


def test_a_job_runs_after_another_however_that_ended(simulate):
    trial = simulate(job("once", resumable="false"), job("next", after="once"), faults=[("n1", 50, 60, "down")])
    assert attempts(trial) == [("once", 0, 50, "node_failed"), ("next", 60, 160, "completed")]


def test_a_node_stays_out_until_the_last_of_overlapping_faults_ends(simulate):
    faults = [("n1", 0, 300, "down"), ("n1", 100, 200, "down"), ("n1", 250, 500, "drain"), ("n1", 500, 700, "down")]
    assert attempts(simulate(job("patient"), faults=faults)) == [("patient", 700, 800, "completed")]


def test_a_failure_of_no_length_still_costs_the_work_since_the_last_checkpoint(simulate):
    trial = simulate(job("hit", duration=3000), faults=[("n1", 2000, 2000, "down")])
    assert attempts(trial) == [("hit", 0, 2000, "node_failed"), ("hit", 2000, 2000 + 120 + 1200, "completed")]


def test_a_draining_node_keeps_a_run_until_its_protection_ends(simulate):
    trial = simulate(job("long", duration=DAY), faults=[("n1", 10, 2 * HOUR, "drain")])
    assert attempts(trial)[0] == ("long", 0, HOUR + 30, "preempted")


def test_a_node_that_fails_during_a_stop_takes_the_final_checkpoint_with_it(simulate):
    jobs = job("free", duration=3000, min_runtime=0), job("funded", submit=2000)
    assert attempts(simulate(*jobs, faults=[("n1", 2010, 2500, "down")])) == [
        ("free", 0, 2010, "node_failed"),
        ("funded", 2500, 2600, "completed"),
        ("free", 2600, 2600 + 120 + 1200, "completed"),
    ]


def test_it_waits_for_a_node_that_returns_after_many_years(simulate):
    trial = simulate(job("patient"), faults=[("n1", 0, 30 * YEAR, "down")])
    assert attempts(trial) == [("patient", 30 * YEAR, 30 * YEAR + 100, "completed")]


def test_it_goes_on_with_nothing_running_while_the_policy_may_yet_start_a_job(simulate, monkeypatch):
    class ClosedForADay(POLICIES["fifo"]):
        def __init__(self, planner):
            super().__init__(planner)
            self.is_open = lambda: planner.now >= DAY

        def decide(self):
            if self.is_open():
                super().decide()

        def wake_at(self):
            return NEVER if self.is_open() else DAY

    monkeypatch.setitem(POLICIES, "closed", ClosedForADay)
    assert attempts(simulate(job("early"), policy="closed")) == [("early", DAY, DAY + 100, "completed")]


def test_it_ends_when_the_jobs_that_are_left_can_never_start(simulate):
    jobs = job("small", gpus=1), job("over-quota"), job("held", gpus=1, after="over-quota")
    trial = simulate(*jobs, policy="static")
    assert attempts(trial) == [("small", 0, 100, "completed")]
    assert (trial.end, trial.simulation.stalled) == (100, True)
    assert "2 jobs never ran (1 held behind other jobs). Job over-quota" in summarise(trial).notes[0]


def test_a_job_that_runs_for_months_without_a_checkpoint_is_not_given_up_on(simulate):
    trial = simulate(job("long", duration=60 * DAY), job("free", min_runtime=0), no_checkpoints=1)
    assert [outcome for *_, outcome in attempts(trial)] == ["completed", "completed"]
