import pytest

from rota._errors import InputError
from rota._model.units import DAY
from rota._simulator.summary import summarise
from tests.support.traces import attempts, job

INTERRUPTED = job("free", duration=3000, min_runtime=0), job("funded", submit=2000)


@pytest.mark.parametrize(
    ("settings", "kept"), [({}, 2000), ({"periodic_checkpoints": 1}, 1800), ({"no_checkpoints": 1}, 0)]
)
def test_what_a_preempted_job_keeps_depends_on_how_it_checkpoints(simulate, settings, kept):
    trial = simulate(*INTERRUPTED, **settings)
    end = 2130 + 120 + 3000 - kept
    assert attempts(trial)[-1] == ("free", 2130, end, "completed")
    assert summarise(trial).figures.waste == round((end - 3100) / end, 4)


def test_raising_a_fraction_only_adds_jobs_to_it_whatever_their_order(simulate):
    def chosen(jobs, **settings):
        work = simulate(*jobs, until="1s", **settings).work
        never = {item.name for item in work if not item.saves_periodically}
        return never, {item.name for item in work if not item.saves_on_signal} - never

    jobs = [job(f"j{number}", submit=5) for number in range(1000)]
    never, periodic = chosen(jobs, no_checkpoints="30%", periodic_checkpoints="30%")
    more_never, same_periodic = chosen(jobs[::-1], no_checkpoints="70%", periodic_checkpoints="30%")
    assert (len(never), len(periodic)) == pytest.approx((300, 300), abs=40)
    assert never < more_never
    assert periodic == same_periodic


def test_fractions_above_the_whole_are_refused(simulate):
    with pytest.raises(InputError, match=r"\(60%\) and simulation.no_checkpoints \(50%\) add up to more"):
        simulate(job("one"), periodic_checkpoints=0.6, no_checkpoints=0.5)


def test_jobs_that_keep_undoing_each_other_do_not_hang_the_run(simulate):
    trial = simulate(job("x", duration=30 * DAY), job("y", duration=30 * DAY, project="b"), no_checkpoints=1)
    assert trial.simulation.stalled
    assert "with 2 jobs left (x and y)" in summarise(trial).notes[0]
