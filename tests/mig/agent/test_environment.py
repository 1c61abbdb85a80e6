"""`rota.mig.environment`."""

import numpy as np
import pytest

from rota import InputError, mig
from rota._mig.batch import checked_batch
from tests.support.mig import check_plan

checker = pytest.importorskip("gymnasium.utils.env_checker", reason="the extra `train` is not installed")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("options", [{}, {"gpu": "A30", "gpus": 2, "tasks": 20, "mix": "good_wide"}])
def test_it_passes_gymnasiums_checker(options):
    checker.check_env(mig.environment(**options), skip_render_check=True)


@pytest.mark.parametrize("masked", [True, False])
def test_random_play_gives_a_sound_plan_whose_length_is_the_reward(masked):
    times, environment = mig.generate(20), mig.environment()
    environment.action_space.seed(1)
    _, info = environment.reset(options={"times": times, "memory_gb": [15] * 20})
    total, over = 0, False
    while not over:
        mask = info["action_mask"]
        action = environment.action_space.sample(mask.astype(np.int8) if masked else None)
        seen, reward, over, _, info = environment.step(action)
        assert seen in environment.observation_space
        assert mask[info["action"]]
        assert (info["action"] == action) == mask[action]
        total += reward
    check_plan(info["plan"], checked_batch(times, memory_gb=[15] * 20))
    assert total == pytest.approx(-info["plan"].makespan / info["plan"].lower_bound)


@pytest.mark.parametrize(
    ("options", "cause"), [({"tasks": 0}, "tasks must"), ({"mix": "god_wide"}, "good_wide"), ({"gpus": 0}, "GPUs")]
)
def test_a_wrong_argument_is_named(options, cause):
    with pytest.raises(InputError, match=cause):
        mig.environment(**options)
