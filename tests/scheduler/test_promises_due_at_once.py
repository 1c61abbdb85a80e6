from rota._model.units import HOUR, MINUTE
from tests.support.scheduling import World


def test_a_promise_brought_forward_to_now_is_called_in_at_once():
    world = World("5x8")
    wide, _ = world.submit("a", 24, min_runtime=8 * HOUR), world.submit("a", 8, min_runtime=8 * HOUR)
    exposed = world.submit("a", 8, min_runtime=HOUR)
    large = world.submit("b", 32, min_runtime=20 * MINUTE)
    world.advance(2 * HOUR)
    world.end(wide)
    assert exposed.run.signalled == 2 * HOUR
    world.advance(5 * MINUTE)
    assert large.run
