from dataclasses import replace

import pytest

from rota import RoleRequest
from rota._files.scenario import read_scenario
from rota._model.units import MINUTE
from rota._simulator.trial import Trial
from tests.support.racks import fail, racks


def test_rules_and_roles_survive_an_export(control, export):
    control.start(racks())
    roles = [RoleRequest("x", gpus=4, spares=1, pack="rack"), RoleRequest("y", gpus=0, memory=1 << 30)]
    jobs = [
        control.submit(gpus=8, nodes=4, pack=["pod", "rack", "island"], group=2, spread="rack", restart_member=True),
        control.submit(gpus=8, pack="rack", prefer_pack="pod", group=1, prefer_spread="rack", prefer_wait=90),
        control.submit(roles=roles, pack="pod", prefer_pack="rack"),
    ]
    simulated = [work.spec for work in Trial(read_scenario(export()[0])).work]
    assert simulated == [replace(control.store.job(job).spec, grace=30) for job in jobs]


@pytest.mark.parametrize(("restart_member", "stop_time"), [(False, 0), (True, 30)])
def test_a_repair_under_way_goes_on_in_the_simulation(control, export, restart_member, stop_time):
    control.start(racks())
    control.submit(gpus=12, pack="rack", restart_member=restart_member)
    fail(control, "a2")
    control.pass_time(4 * MINUTE)
    (trial := Trial(read_scenario(export(now=True)[0]))).run()
    moved = trial.simulation.attempts[-1]
    assert (moved.start, [member.node for member in moved.members]) == (6 * MINUTE + stop_time, ["b1", "b2", "b3"])
