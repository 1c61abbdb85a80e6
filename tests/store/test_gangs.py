import random

import pytest

from rota import RoleRequest
from rota._model.units import HOUR
from rota._scheduler.events import Exit
from tests.support.racks import fail, mend, racks

SHAPES = [
    {"gpus": 8, "pack": "rack", "spares": 1},
    {"gpus": 16, "pack": "rack"},
    {"gpus": 16, "pack": "rack", "group": 2},
    {"roles": [RoleRequest("x", nodes=2), RoleRequest("y", gpus=4, nodes=2)], "pack": "rack"},
]


def do_something(control, chance):
    running, action = control.store.running_ids(), chance.random()
    node = chance.choice(control.setup.cluster.nodes).name
    if action < 0.15 or not (running or control.controller.scheduler().queue_order()):
        control.submit(**chance.choice(SHAPES), restart_member=chance.random() < 0.6, min_runtime=HOUR)
    elif action < 0.35:
        fail(control, node)
    elif action < 0.7:
        mend(control, node)
    elif action < 0.75 and running:
        control.end(chance.choice(running), Exit.SUCCESS)
    elif action < 0.8:
        control.start()
    else:
        control.pass_time(chance.randrange(400))


@pytest.mark.parametrize("seed", range(2))
def test_its_snapshot_is_the_schedulers_own_in_the_middle_of_repairs(control, seed):
    control.start(racks("abc", size=4))
    chance = random.Random(seed)
    for _ in range(150):
        do_something(control, chance)
        assert list(control.store.snapshot(since=0).jobs) == list(control.controller.scheduler().snapshot().jobs)
