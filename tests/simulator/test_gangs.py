import csv

import pytest
import yaml

from rota._errors import InputError
from rota._model.units import DAY, HOUR
from rota._simulator.figures import measure
from rota._simulator.runs_file import write_runs
from tests.support.traces import attempts, job, simulated, write_scenario

GANG = {"gpus": 16, "duration": 2 * HOUR, "pack": "rack"}


@pytest.fixture
def on_racks(tmp_path):
    """Racks a and b, of three nodes each."""

    def simulate(*jobs, faults=()):
        folder = write_scenario(tmp_path / "racks", jobs, faults)
        cluster = yaml.safe_load((folder / "cluster.yaml").read_text())
        nodes = [{"names": f"{rack}[1-3]", "gpus": 8, "labels": {"pod": "p", "rack": rack}} for rack in "ab"]
        (folder / "cluster.yaml").write_text(yaml.safe_dump(cluster | {"topology": ["pod", "rack"], "nodes": nodes}))
        return simulated(folder)

    return simulate


@pytest.fixture
def rows(tmp_path):
    def rows(trial, *columns):
        write_runs(trial.simulation, tmp_path / "runs.csv")
        with (tmp_path / "runs.csv").open() as file:
            return [" ".join(row[column] for column in columns) for row in csv.DictReader(file)]

    return rows


def test_a_member_restarts_alone_and_the_gang_waits_for_it_but_loses_no_work(on_racks, rows):
    faults = [("a3", 0, 1300, "down"), ("b1", 0, DAY, "down"), ("b2", 0, DAY, "down"), ("a1", 1000, DAY, "down")]
    trial = on_racks(job("gang", **GANG, restart_member="true"), faults=faults)
    end = 2 * HOUR + 300 + 120
    assert rows(trial, "attempt", "node", "start", "end", "outcome") == [
        "1 a1 0 1000 member_lost",
        f"1 a3 1300 {end:.0f} completed",
        f"1 a2 0 {end:.0f} completed",
    ]
    assert measure(trial).waste == round((300 + 2 * 120) / (2 * end - 300), 4)


def test_with_no_replacement_in_time_the_gang_goes_back_to_its_checkpoint_and_moves(on_racks, rows):
    faults = [("a3", 0, DAY, "down"), *((node, 0, 10, "down") for node in ("b1", "b2")), ("a1", 2000, DAY, "down")]
    trial = on_racks(job("gang", **GANG, restart_member="true"), faults=faults)
    assert attempts(trial) == [("gang", 0, 2630, "node_failed"), ("gang", 2630, 2630 + 120 + 5400, "completed")]
    assert {node[0] for node in rows(trial, "node")[2:]} == {"b"}


def test_losing_every_member_at_once_ends_the_attempt(on_racks):
    faults = [(f"{rack}{index}", 100, 200, "down") for rack in "ab" for index in (1, 2, 3)]
    trial = on_racks(job("gang", **GANG, restart_member="true"), faults=faults)
    assert attempts(trial) == [("gang", 0, 100, "node_failed"), ("gang", 200, 320 + 2 * HOUR, "completed")]


def test_a_spare_is_charged_but_has_no_row(on_racks, rows):
    trial = on_racks(job("gang", **GANG, spares=1))
    project = measure(trial).projects["a"]
    assert (len(rows(trial, "node")), project.funded_gpu_hours, project.owed_gpu_hours) == (2, 48, 48)


def test_groups_can_be_spread_within_a_wider_domain(on_racks, rows):
    trial = on_racks(job("gang", gpus=32, pack="pod+rack", group=2, spread="rack"))
    assert [node[0] for node in rows(trial, "node")] == list("aabb")


def test_a_job_holds_out_for_its_preference_only_so_long(on_racks):
    faults = [(node, 0, DAY, "down") for node in ("a1", "b1")]
    assert attempts(on_racks(job("j", gpus=24, prefer_pack="rack", prefer_wait="10m"), faults=faults))[0][1] == 600


def test_roles_start_together_each_by_its_own_rule(on_racks, rows):
    trial = on_racks(job("rl", gpus=28, roles="trainer gpus=24 pack=rack; rollout gpus=4 nodes=2"))
    assert rows(trial, "gpus", "start") == ["8 0"] * 3 + ["2 0"] * 2
    assert len({node[0] for node in rows(trial, "node")[:3]}) == 1


@pytest.mark.parametrize(
    ("columns", "cause"),
    [
        ({"roles": "a gpus=4; b gpus=2"}, "gpus is 8, but the roles have 6 in all"),
        ({"roles": "a gpu=8"}, "column roles: a: unknown key 'gpu'. Did you mean 'gpus'"),
        ({"roles": "a gpus 8"}, "with a value"),
        ({"roles": "a gpus=8", "nodes": 1}, "leave nodes empty"),
        ({"roles": "a gpus=8", "spares": 1}, "spares belongs to a role"),
        ({"pack": "pod+rak"}, "Did you mean 'rack'"),
        ({"spares": 1, "min_runtime": 0}, "free job cannot keep spares"),
    ],
)
def test_a_bad_row_is_refused_with_its_line(on_racks, columns, cause):
    with pytest.raises(InputError, match=f"line 2.*{cause}"):
        on_racks(job("j", **columns))
