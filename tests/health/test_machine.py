import pytest

from rota._health.messages import CalledOff, Checked, ChecksDue, LaunchesFailed, LetGo, Mended, Ordered, Planned
from rota._health.records import Order, Window
from rota._model.cluster import NodeState
from rota._model.health import RepairCounts
from rota._model.units import DAY, HOUR, MINUTE
from tests.support.ward import BAD_DISK, XID, Ward

DOWN, DRAIN = NodeState.DOWN, NodeState.DRAIN


def given_up(**settings) -> Ward:
    ward = Ward(repair_tries=1, **settings)
    ward.fall_sick()
    ward.end_repair(cures=False)
    return ward


def test_a_sick_node_is_repaired_only_once_it_is_empty_and_then_returns():
    ward = Ward()
    ward.busy.add("n0")
    ward.fall_sick()
    assert (ward.standing(), ward.repairing) == (("drain", "unhealthy"), {})
    ward.busy.clear()
    ward.tell()
    assert ward.standing() == ("drain", "repairing")
    ward.end_repair()
    assert (ward.standing(), ward.told, ward.health.counts()) == (("up",), [], RepairCounts(automatic=1, runs=1))


@pytest.mark.parametrize("failure", [{"cures": False}, {"cures": False, "error": "It exited with status 1."}])
def test_a_person_is_told_once_after_the_last_try(failure):
    ward = Ward()
    ward.fall_sick()
    for _ in range(3):
        assert not ward.told
        ward.end_repair(**failure)
        ward.round()
    ward.restart()
    ward.round(10)
    [message] = ward.told
    assert "3 repairs did not mend it. The disk is bad." in message
    assert (ward.standing(), ward.health.counts()) == (("drain", "needs_person"), RepairCounts(0, 1, 0, 3))


def test_a_node_that_keeps_relapsing_needs_a_person_even_though_it_passes():
    ward = Ward(repair_tries=2)
    for _ in range(2):
        ward.fall_sick()
        ward.end_repair()
    ward.fall_sick()
    ward.sick.clear()
    ward.round(3)
    assert ward.standing() == ("drain", "needs_person")
    assert "keeps failing again" in ward.told[0]
    ward.tell(Mended("n0"))
    assert ward.standing() == ("up",)


def test_repairs_that_are_far_apart_are_not_relapses():
    ward = Ward(repair_tries=1)
    for _ in range(3):
        ward.fall_sick()
        ward.end_repair()
        ward.now += DAY
    assert (ward.told, ward.health.counts().automatic) == ([], 3)


def test_one_blip_is_forgiven_but_a_second_is_repaired():
    ward = Ward()
    ward.busy.add("n0")
    for expected in [("up",), ("drain", "unhealthy")]:
        ward.fall_sick()
        ward.sick.clear()
        ward.round()
        assert ward.standing() == expected
    assert ward.health.counts() == RepairCounts(recovered=1)


def test_an_xid_is_not_disproved_by_a_later_pass():
    ward = Ward()
    ward.busy.add("n0")
    ward.fall_sick(finding=XID)
    ward.round(3)
    assert ward.standing() == ("drain", "unhealthy")


def test_a_node_that_needs_a_person_returns_when_it_starts_to_pass():
    ward = given_up()
    ward.tell(Mended("n0"))
    assert (ward.standing(), len(ward.told)) == (("drain", "needs_person"), 1)
    ward.sick.clear()
    ward.round()
    assert (ward.standing(), ward.health.counts()) == (("up",), RepairCounts(needed_person=1, runs=1))


def test_a_forced_resume_ignores_the_failing_check_until_it_has_passed():
    ward = given_up()
    ward.tell(Mended("n0", force=True))
    ward.round(3)
    assert ward.standing() == ("up",)
    ward.sick.clear()
    ward.round()
    ward.fall_sick()
    assert ward.standing() == ("drain", "repairing")


def test_with_no_repair_command_a_node_rests_and_is_checked_again():
    ward = Ward(2, can_repair=False, repair_limit=1)
    ward.fall_sick("n0")
    ward.fall_sick("n1", finding=XID)
    ward.round(3)
    assert (ward.standing("n0"), ward.standing("n1"), ward.repairs) == (("drain", "needs_person"), ("up",), set())
    assert "No repair command is set" in ward.told[0]


def test_a_bad_check_takes_no_more_nodes_than_the_limit_however_long_it_lasts():
    ward = Ward(20, repair_tries=1)
    ward.fall_sick(*ward.names)
    for node in list(ward.repairing):
        ward.end_repair(node, cures=False)
    ward.round(100)
    standings = [ward.standing(node) for node in ward.names]
    assert (standings.count(("drain", "needs_person")), standings.count(("up", "suspect"))) == (2, 18)
    ward.sick.clear()
    ward.round()
    assert {ward.standing(node) for node in ward.names} == {("up",)}


def test_a_place_goes_to_the_node_that_has_been_sick_longest():
    ward = Ward(3)
    for node in ("n0", "n2", "n1"):
        ward.fall_sick(node)
    ward.end_repair("n0")
    assert list(ward.repairing) == ["n2"]


def test_draining_a_node_that_needs_a_person_frees_its_place():
    ward = given_up(nodes=2)
    ward.fall_sick("n1")
    assert not ward.repairing
    ward.order(DRAIN, "n0")
    assert list(ward.repairing) == ["n1"]


def test_a_node_that_cannot_launch_stays_out_even_beyond_the_limit():
    ward = Ward(2)
    ward.fall_sick("n0")
    ward.states["n1"] = DRAIN
    ward.tell(LaunchesFailed("n1", "It failed 3 launches."))
    ward.round()
    assert (ward.standing("n1"), list(ward.repairing)) == (("drain", "unhealthy"), ["n0"])


def test_resuming_mends_a_node_that_lacked_only_a_place_to_need_a_person():
    ward = Ward(2, can_repair=False, repair_tries=1)
    for _ in range(2):
        ward.states = dict.fromkeys(ward.names, DRAIN)
        ward.tell(*(LaunchesFailed(node, "It failed 3 launches.") for node in ward.names))
        ward.round(3)
    assert (len(ward.told), ward.standing("n1")) == (1, ("drain", "unhealthy"))
    ward.tell(Mended("n0", force=False), Mended("n1", force=False))
    assert (len(ward.told), ward.standing("n0"), ward.standing("n1")) == (1, ("up",), ("up",))


def test_ending_one_cause_leaves_the_others():
    ward = Ward()
    ward.fall_sick()
    ward.order(DRAIN)
    ward.order(DOWN)
    ward.tell(Planned(Window(1, ("n0",), ward.now, ward.now + HOUR)))
    ward.end_repair()
    assert ward.standing() == ("down", "down", "maintenance", "drain", "unhealthy")
    ward.order(DOWN, lift=True)
    ward.tell(CalledOff(1))
    assert ward.standing() == ("drain", "drain", "unhealthy")
    ward.order(DRAIN, lift=True)
    assert (ward.standing(), ward.health.counts().automatic) == (("up",), 1)


def test_a_node_in_a_persons_hands_is_neither_checked_nor_repaired():
    ward = Ward()
    ward.busy.add("n0")
    ward.fall_sick()
    assert ward.health.step(ward.now, [Ordered("n0", DRAIN, Order("ada", "", 0))]).commands == [LetGo("n0")]
    assert not ward.health.step(ward.now + HOUR, [ChecksDue(("n0",))]).commands
    assert not ward.health.draining


def test_a_check_from_before_a_repair_says_nothing_of_its_result():
    ward = Ward()
    ward.busy.add("n0")
    ward.fall_sick()
    [slow] = ward.health.step(ward.now + 1, [ChecksDue(("n0",))]).commands
    ward.busy.clear()
    ward.round()
    ward.end_repair()
    ward.tell(Checked("n0", slow.at, (BAD_DISK,)))
    assert ward.standing() == ("up",)


def test_a_window_closes_its_nodes_early_by_the_longest_grace_and_checks_them_afterwards():
    ward = Ward(2)
    ward.tell(Planned(Window(1, ward.names, HOUR, 2 * HOUR)), Planned(Window(2, ("n0",), DAY, 2 * DAY)))
    assert ward.closings == {"n0": 45 * MINUTE, "n1": 45 * MINUTE}
    assert ward.health.wake_at == 45 * MINUTE
    ward.round(45)
    ward.fall_sick("n1")
    assert ward.standing("n0") == ward.standing("n1") == ("drain", "maintenance")
    ward.now = ward.health.wake_at
    ward.tell()
    assert (ward.standing("n0"), ward.standing("n1")) == (("up",), ("drain", "repairing"))
    assert ward.closings == {"n0": DAY - 15 * MINUTE, "n1": None}
