import time

import pytest

from rota._cli import wording
from rota._model.units import parse_duration


@pytest.mark.parametrize("delay", ["2d", "1d", "3d4h", "1h", "1h30m", "30m"])
def test_a_moment_that_was_just_planned_is_as_far_ahead_as_was_asked(delay):
    assert wording.moment(time.time() + parse_duration(delay) - 2).endswith(f"(in {delay})")
