import pytest

from rota._model.health import RepairCounts
from rota._model.units import DAY, HOUR
from rota._simulator.reliability import measure_reliability
from tests.support.traces import attempts, job, simulated, write_scenario


def test_a_sick_node_drains_is_repaired_and_returns(simulate):
    trial = simulate(job("long", duration=2 * HOUR), faults=[("n1", 100, DAY, "sick")])
    back = HOUR + 30 + 900
    assert attempts(trial) == [("long", 0, HOUR + 30, "preempted"), ("long", back, back + 120 + HOUR, "completed")]
    assert trial.levels.outages == {"n1": [(120, back)]}
    assert measure_reliability(trial).repairs == RepairCounts(automatic=1, runs=1)


@pytest.mark.parametrize(
    ("repairs", "back", "counts"), [(2, 900 + 60 + 900, RepairCounts(1, 0, 0, 2)), (0, DAY, RepairCounts(0, 1, 0, 3))]
)
def test_a_sickness_may_take_several_repairs_or_a_person(tmp_path, repairs, back, counts):
    write_scenario(tmp_path, [job("waits", submit=1)])
    (tmp_path / "faults.csv").write_text(f"node,from,until,kind,repairs\nn1,0,1d,sick,{repairs}\n")
    trial = simulated(tmp_path)
    assert (attempts(trial)[0][1], measure_reliability(trial).repairs) == (back, counts)


def test_the_limit_has_sick_nodes_repaired_in_turn_even_after_the_last_job(simulate):
    trial = simulate(job("brief"), faults=[(f"n{n}", HOUR, DAY, "sick") for n in (1, 2)], nodes="n[1-2]", until="2d")
    assert trial.levels.outages == {"n1": [(HOUR, HOUR + 900)], "n2": [(HOUR + 900, HOUR + 1800)]}


def test_a_node_is_empty_when_its_maintenance_opens(simulate):
    jobs = job("too long", min_runtime=8 * HOUR), job("fits", project="b", duration=3 * HOUR)
    runs = attempts(simulate(*jobs, faults=[("n1", 2 * HOUR, 3 * HOUR, "maintenance")]))
    assert runs[0] == ("fits", 0, 2 * HOUR, "preempted")
    assert min(start for _, start, _, _ in runs[1:]) == 3 * HOUR


def test_a_failure_costs_the_progress_since_the_checkpoint_and_the_restart(simulate):
    trial = simulate(job("hit", duration=DAY), faults=[("n1", 2400, 6000, "down")], until="10h")
    cost = measure_reliability(trial)
    assert (cost.availability, cost.failed_attempts, cost.work_lost_gpu_hours) == (0.9, 1, 8 * (600 + 120) / HOUR)
