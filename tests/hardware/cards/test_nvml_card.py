"""The real card's code, through the real pynvml, against the stand-in library."""

import pickle
import signal
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

import rota
from rota._errors import InputError
from rota._hardware.cards import CardError, OccupiedError
from rota._model.geometry import GEOMETRIES, Spot
from rota.mig import plan
from tests.support.nvml import IN_USE, KILL_AFTER, KILL_BEFORE, NO_PERMISSION, UNKNOWN_ERROR, Card

CREATE, CREATE_COMPUTE = "nvmlDeviceCreateGpuInstanceWithPlacement", "nvmlGpuInstanceCreateComputeInstance"
DESTROY, DESTROY_COMPUTE = "nvmlGpuInstanceDestroy", "nvmlComputeInstanceDestroy"

_SCRIPT = """
import os, pickle, sys
from pathlib import Path
from rota._hardware.cards import Keeper, open_card
from rota._model.geometry import Spot

def work():
    card = open_card({which!r}, Path(sys.argv[1]))
    keeper = Keeper(card, Path(sys.argv[1]), name={name!r}, patience=0.3)
{body}
try:
    answer = work()
except Exception as error:
    answer = error
os.write(1, pickle.dumps(answer))
"""


@pytest.fixture
def card(nvml, tmp_path):
    card = nvml.mig_card(tmp_path / "driver")
    yield card
    assert "nvmlDeviceSetMigMode" not in card.calls()


@pytest.fixture
def run(card, tmp_path):
    """Runs some lines in a new process that has `card` and `keeper`, and never closes the keeper itself."""

    def run(body, *, which=None, name="", environment=None, killed=False):
        script = _SCRIPT.format(which=which, name=name, body=textwrap.indent(textwrap.dedent(body), "    "))
        command = [sys.executable, "-c", script, tmp_path / "records"]
        done = subprocess.run(command, env=card.environment | (environment or {}), stdout=subprocess.PIPE, check=False)
        assert done.returncode == (-signal.SIGKILL if killed else 0)
        answer = None if killed else pickle.loads(done.stdout)
        if isinstance(answer, Exception):
            raise answer
        return answer

    return run


@pytest.mark.parametrize("model", ["H100", "A30"])
def test_a_cards_geometry_is_its_models_and_every_place_can_be_used(nvml, run, tmp_path, model):
    other = nvml.mig_card(tmp_path / model, model)
    body = """
        for place in card.geometry.placements:
            made = keeper.create(Spot(place.size, place.slice))
            assert card.instances() == [made] and made.blocked == place.blocked and made.uuid.startswith("MIG-")
            assert keeper.destroy(made)
        return card.geometry
    """
    assert run(body, environment=other.environment) == GEOMETRIES[model]
    assert other.calls() == [CREATE, CREATE_COMPUTE, DESTROY_COMPUTE, DESTROY] * len(GEOMETRIES[model].placements)


def test_a_card_in_no_table_is_read_from_nvml(nvml, run, tmp_path):
    other = nvml.mig_card(tmp_path / "other", "X9")
    geometry = run("keeper.create(Spot(3, 3)); return card.geometry", environment=other.environment)
    assert (geometry.name, geometry.memory_gb) == ("X9", {1: 16, 3: 48, 6: 96})
    assert list(other.instances().values()) == [("3g.48gb", 3)]
    steps = plan([{3: 10}, {3: 10}], geometry).steps
    assert {step.slice for step in steps if step.op == "run"} == {0, 3}


def test_busy_instances_are_untouched_while_others_come_and_go(card, run):
    busy = run("return keeper.create(Spot(3, 4))", name="me")
    card.set_in_use(busy.uuid)
    new = run("keeper.destroy(keeper.create(Spot(4, 0))); return keeper.create(Spot(2, 2))", name="me")
    assert card.instances() == {busy.uuid: ("3g.40gb", 4), new.uuid: ("2g.20gb", 2)}


def test_instances_that_were_there_at_the_start_block_their_slices_and_stay(card, run):
    card.add("1g.20gb", 0)  # one compute slice, on two of memory
    card.add("1g.10gb+me", 3)
    card.add("1g.20gb", 6, compute=False)
    before = card.instances()
    survey = run("with keeper: keeper.create(Spot(2, 4)); return keeper.survey()")
    assert (survey.blocked, len(survey.foreign)) == ({0, 1, 3, 6}, 3)
    with pytest.raises(OccupiedError, match="no room"):
        run("card.create(Spot(1, 1))")
    assert card.instances() == before


def test_erased_instances_are_noticed_and_their_successors_spared(card, run):
    made = run("return keeper.create(Spot(2, 0), 'job 3')", name="me")
    card.erase()
    successor = card.add("2g.20gb", 0)
    assert run("with keeper: return keeper.survey().vanished", name="me") == {made: "job 3"}
    assert list(card.instances()) == [successor]


@pytest.mark.parametrize("call", [DESTROY_COMPUTE, DESTROY])
def test_in_use_is_retried_then_set_aside_and_removed_later(card, run, call):
    card.fail(call, IN_USE, times=1)
    assert run("return keeper.destroy(keeper.create(Spot(1, 0)), patience=30)")
    card.fail(call, IN_USE)
    gone, survey = run("return keeper.destroy(keeper.create(Spot(2, 2))), keeper.survey()")
    assert (gone, [each.spot for each in survey.set_aside], survey.blocked) == (False, [Spot(2, 2)], {2, 3})
    card.fail(call, IN_USE, times=0)
    assert (run("return keeper.sweep()"), card.instances()) == ([], {})


@pytest.mark.parametrize("call", [CREATE, CREATE_COMPUTE, DESTROY_COMPUTE, DESTROY])
def test_a_kill_after_any_call_leaves_nothing_past_the_next_sweep(card, run, call):
    foreign = card.add("1g.10gb", 6)
    card.fail(call, KILL_AFTER, times=1)
    run("keeper.destroy(keeper.create(Spot(4, 0)))", killed=True)
    assert len(card.instances()) == (1 if call == DESTROY else 2)
    run("keeper.sweep()")
    assert list(card.instances()) == [foreign]


def test_a_kill_before_a_create_gives_no_claim_on_what_another_puts_there(card, run):
    card.fail(CREATE, KILL_BEFORE, times=1)
    run("keeper.create(Spot(2, 0))", killed=True)
    foreign = card.add("2g.20gb", 0)
    run("keeper.sweep()")
    assert list(card.instances()) == [foreign]


def test_a_create_that_fails_halfway_is_undone_and_leaves_no_claim(card, run):
    card.fail(CREATE_COMPUTE, UNKNOWN_ERROR)
    with pytest.raises(CardError, match="Cannot create the instance of size 1 at slice 2"):
        run("keeper.create(Spot(1, 2))")
    assert card.instances() == {}
    foreign = card.add("1g.10gb", 2)
    run("keeper.sweep()")
    assert list(card.instances()) == [foreign]


@pytest.mark.parametrize("call", ["nvmlDeviceGetGpuInstancePossiblePlacements_v2", CREATE])
def test_no_permission_says_what_is_needed(card, run, call):
    card.fail(call, NO_PERMISSION)
    with pytest.raises(CardError, match="root, CAP_SYS_ADMIN or NVIDIA's mig/config capability"):
        run("keeper.create(Spot(1, 0))")


@pytest.mark.parametrize(
    ("mode", "complaint"), [(0, "sudo nvidia-smi -i 0 -mig 1"), (2, "after a GPU reset"), (-1, "does not support MIG")]
)
def test_a_card_that_is_not_in_mig_mode_is_refused_and_left_so(nvml, card, run, mode, complaint):
    with pytest.raises(CardError, match=complaint):
        run("pass", environment=nvml.environment(Card(card.card.uuid, mig_mode=mode)))
    assert card.calls() == []


def test_no_source_file_can_switch_mig_mode():
    assert [path for path in Path(rota.__file__).parent.rglob("*.py") if "SetMigMode" in path.read_text()] == []


def test_a_card_is_chosen_by_uuid_or_as_the_only_one_in_mig_mode(nvml, card, run):
    one = nvml.environment(Card("GPU-whole"), card.card)
    assert run("return card.uuid", environment=one) == "GPU-mig0"
    assert run("return card.uuid", which="GPU-m", environment=one) == "GPU-mig0"
    with pytest.raises(InputError, match=r"'2' names no one GPU. This machine has 0 \(GPU-whole\), 1 \(GPU-mig0\)"):
        run("pass", which=2, environment=one)
    with pytest.raises(InputError, match="GPUs 0, 1 are in MIG mode"):
        run("pass", environment=nvml.environment(Card("GPU-other", mig_mode=1), card.card))
