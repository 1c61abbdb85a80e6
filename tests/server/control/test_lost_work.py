import pytest

from rota._errors import InputError
from rota._model.units import HOUR
from rota._scheduler.events import Exit


def preempt(control, job, **ending):
    control.pass_time(HOUR)
    claimant = control.submit(gpus=8, project="b")
    control.end(job, Exit.SUCCESS, **ending)
    control.end(claimant)


def test_three_preemptions_with_no_checkpoint_bring_a_warning_that_says_their_cost(control):
    job = control.submit(gpus=8, min_runtime=0)
    for _ in range(3):
        assert control.job(job).warnings == ()
        preempt(control, job)
    control.start()  # it follows from what is stored
    [warning] = control.job(job).warnings
    assert warning.facts == {"preemptions": 3, "lost_gpu_hours": 24, "charged_gpu_hours": 0}
    assert "24 GPU-hours of work were lost" in warning.text
    assert control.queue(0, 10).jobs[0].warnings == (warning,)
    assert f"Warning: {warning.text}" in control.why(job).text


def test_a_checkpoint_ends_the_warning_and_starts_the_count_again(control):
    job, warned = control.submit(gpus=8, min_runtime=0), []
    for checkpointed in (False, False, False, True, False, False, False):
        preempt(control, job, checkpointed=checkpointed)
        warned.append(bool(control.job(job).warnings))
    assert warned == [False, False, True, False, False, False, True]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"stall_timeout": 0}, "stall timeout, in seconds, must be 1 or more"),
        ({"stall_timeout": float("nan")}, "must be a number"),
        ({"checkpoint_file": ""}, "path is empty"),
        ({"checkpoint_file": "a\0"}, "NUL byte"),
    ],
)
def test_bad_settings_are_refused(control, fields, message):
    with pytest.raises(InputError, match=message):
        control.submit(**fields)
