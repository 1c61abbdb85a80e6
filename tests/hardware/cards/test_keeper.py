"""Ownership of instances, on an emulated card."""

import json
import random
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from rota._errors import InputError
from rota._hardware.cards import CardError, EmulatedCard, Keeper, OccupiedError, open_emulated
from rota._model.geometry import GEOMETRIES, Spot


@pytest.fixture
def card():
    return EmulatedCard(GEOMETRIES["A100"], time_scale=0)


@pytest.fixture
def keeper(card, tmp_path):
    with Keeper(card, tmp_path, patience=0.01) as keeper:
        yield keeper


def test_the_emulated_card_allows_only_real_placements(card):
    card.create(Spot(3, 0))
    with pytest.raises(OccupiedError):
        card.create(Spot(1, 3))  # size 3 takes four memory slices
    with pytest.raises(InputError, match="no place for the instance of size 2 at slice 5"):
        card.create(Spot(2, 5))


def test_the_emulated_card_takes_its_models_time():
    card, began = EmulatedCard(GEOMETRIES["A100"], time_scale=0.1), time.monotonic()
    card.destroy(card.create(Spot(7, 0)))
    assert time.monotonic() - began >= 0.1 * (0.24 + 0.22)


def test_an_emulated_card_in_a_folder_is_shared(tmp_path):
    made = open_emulated("a30", tmp_path, time_scale=0).create(Spot(2, 2))
    assert open_emulated("A30", tmp_path).instances() == [made]
    assert open_emulated("A30", tmp_path, uuid="GPU-second").instances() == []


def test_a_foreign_instance_is_reported_and_cannot_be_destroyed(card, keeper):
    foreign = card.create(Spot(3, 0))
    assert keeper.survey().blocked == {0, 1, 2, 3}
    with pytest.raises(OccupiedError, match="size 3 at slice 0 has some of its slices"):
        keeper.create(Spot(1, 3))
    with pytest.raises(CardError, match="did not create"):
        keeper.destroy(foreign)
    keeper.create(Spot(3, 4))
    assert keeper.close() == []
    assert card.instances() == [foreign]


def test_two_owners_leave_each_others_instances_alone(card, keeper, tmp_path):
    first = keeper.create(Spot(2, 0))
    with Keeper(card, tmp_path) as other:
        second = other.create(Spot(2, 2))
        assert other.survey().foreign == (first,)
        keeper.sweep()
        assert card.instances() == [first, second]
    assert card.instances() == [first]


def test_a_named_owner_finds_its_instances_again(card, keeper, tmp_path):
    made = Keeper(card, tmp_path, name="runs/7").create(Spot(1, 6), "job 7")
    keeper.sweep()
    assert keeper.names() == {"runs/7"}
    later = Keeper(card, tmp_path, name="runs/7")
    assert later.survey().held == {made: "job 7"}
    later.close()
    assert (card.instances(), keeper.names()) == ([], set())


def test_an_instance_that_stays_in_use_is_set_aside_until_a_sweep_can_remove_it(card, keeper):
    made = keeper.create(Spot(2, 4))
    card.set_in_use(made)
    assert not keeper.destroy(made)
    survey = keeper.survey()
    assert (survey.held, survey.set_aside, survey.blocked) == ({}, (made,), {4, 5})
    assert keeper.sweep() == [made]
    card.set_in_use(made, False)
    assert (keeper.sweep(), card.instances(), keeper.survey().blocked) == ([], [], set())


def test_what_was_in_use_at_closing_is_removed_by_the_next_owner(card, keeper, tmp_path):
    stuck, _ = keeper.create(Spot(1, 0)), keeper.create(Spot(1, 1))
    card.set_in_use(stuck)
    assert keeper.close() == card.instances() == [stuck]
    card.set_in_use(stuck, False)
    with Keeper(card, tmp_path):
        assert card.instances() == []


def test_after_a_reboot_the_loss_is_noticed_and_a_successor_is_spared(card, keeper):
    made = keeper.create(Spot(4, 0), "train")
    card.reboot()
    successor = card.create(Spot(4, 0))
    survey = keeper.survey()
    assert (survey.vanished, survey.foreign) == ({made: "train"}, (successor,))
    assert keeper.destroy(made)
    assert (keeper.survey().vanished, card.instances()) == ({}, [successor])


def test_owners_that_race_for_one_card_leave_nothing_and_lose_nothing(tmp_path):
    def work(seed):
        chance, card, made = random.Random(seed), open_emulated("A100", tmp_path, time_scale=0), 0
        with Keeper(card, tmp_path) as keeper:
            for place in chance.choices(card.geometry.placements[4:], k=12):
                try:
                    instance = keeper.create(Spot(place.size, place.slice))
                except OccupiedError:
                    continue
                keeper.sweep()
                assert list(keeper.survey().held) == [instance]
                made += keeper.destroy(instance)
        return made

    with ThreadPoolExecutor(3) as pool:
        assert sum(pool.map(work, range(3))) > 0
    assert open_emulated("A100", tmp_path).instances() == []
    assert list(tmp_path.glob("process-*")) == []


@pytest.mark.parametrize(
    ("text", "complaint"), [(json.dumps({"format": 2}), "has format 2"), ("{", "is damaged"), ("[]", "is damaged")]
)
def test_deeds_that_cannot_be_read_are_refused_and_kept(card, tmp_path, text, complaint):
    path = tmp_path / f"{card.uuid}.deeds.json"
    path.write_text(text)
    with pytest.raises(CardError, match=complaint), Keeper(card, tmp_path):
        pass
    assert path.read_text() == text
