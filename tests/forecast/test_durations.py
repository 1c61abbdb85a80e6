from rota._forecast.durations import Durations, Sample
from rota._model.units import HOUR


def job(hours: float, project: str = "a", min_runtime: float = HOUR) -> Sample:
    return Sample(project, min_runtime, True, hours * HOUR)


def test_a_job_is_taken_to_be_typical_of_its_own_project():
    durations = Durations([*map(job, range(1, 6)), *[job(50, "b")] * 9])
    assert durations.expected(job(0), None) == 3 * HOUR
    assert durations.expected(job(0, "new"), None) == 50 * HOUR


def test_a_job_is_compared_only_with_those_that_it_has_not_outlasted():
    assert Durations([job(1)] * 20 + [job(9)] * 5).expected(job(2), None) == 9 * HOUR


def test_lengths_scale_with_the_minimum_runtime():
    assert Durations([job(2)] * 5).expected(job(0, min_runtime=8 * HOUR), None) == 16 * HOUR


def test_no_job_is_expected_to_pass_its_time_limit():
    assert Durations([job(9)] * 5).expected(job(0), time_limit=2 * HOUR) == 2 * HOUR


def test_with_no_history_a_job_runs_to_its_limit_or_its_minimum_runtime_or_as_long_again():
    durations = Durations([])
    assert durations.expected(job(0), time_limit=5 * HOUR) == 5 * HOUR
    assert durations.expected(job(0.25), None) == HOUR
    assert durations.expected(job(3), None) == 6 * HOUR
