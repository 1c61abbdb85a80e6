"""Changes that start and end on dates, and requests for more."""

import pytest

from rota._api.budgets import BudgetEdit as Edit
from rota._api.users import Removal
from rota._errors import InputError
from rota._server.users.people import ForbiddenError
from tests.support.budgets import Office


@pytest.fixture
def office(control):
    return Office(control)


def x_after(office, *waits):
    """The percentage of the cluster that a/x has after each wait. It begins with 30."""
    return [office.pass_time(seconds) or office.shares()["a/x"] for seconds in waits]


def test_a_change_starts_and_ends_on_its_dates_across_restarts(office):
    change = office.set("mia", "a/x", "80%", start=100, until=200)
    assert x_after(office, 99) == [30]
    office.restart(after=11)
    assert (office.shares()["a/x"], office.entry(change.id).took_effect_at) == (40, change.start + 10)
    office.restart(after=500)
    assert (office.shares()["a/x"], office.entry(change.id).state) == (30, "ended")
    assert office.control.controller.setup.overrides == ()


def test_a_change_whose_whole_time_passed_while_the_server_was_down_is_dropped_with_a_notice(office):
    change = office.change("mia", Edit("a/x", "close"), start=100, until=200)
    job = office.control.submit(project="a/x", hold=True)
    office.restart(after=300)
    assert (office.entry(change.id).state, office.control.job(job).state) == ("dropped", "held")
    assert [(user, "server was down" in text) for user, text in office.notices()] == [("mia", True)]


@pytest.mark.parametrize(("until", "expected"), [(300, [40, 10, 10, 30]), (150, [40, 10, 30, 30])])
def test_of_overlapping_changes_the_last_to_start_wins_and_none_outlives_its_end(office, until, expected):
    office.set("mia", "a/x", "80%", until=200)
    second = office.set("mia", "a/x", "20%", start=100, until=until)
    assert "This one wins while it lasts" in second.effects[0]
    assert x_after(office, 0, 100, 100, 100) == expected


def test_the_earlier_change_shows_again_when_a_shorter_one_ends(office):
    office.set("mia", "a/x", "80%", until=200)
    office.set("mia", "a/x", "20%", until=100)
    assert x_after(office, 0, 100, 100) == [10, 40, 30]


def test_a_change_with_no_end_replaces_a_temporary_one_and_its_undoing_does_not_bring_that_back(office):
    office.set("mia", "a/x", "80%", until=100)
    for_good = office.set("mia", "a/x", "80%")
    assert x_after(office, 100) == [40]
    office.change("mia", undo=for_good.id)
    assert x_after(office, 0) == [30]


def test_an_undo_calls_off_a_scheduled_change_and_ends_a_temporary_one(office):
    for dates in ({"start": 10}, {"until": 10}):
        change = office.set("mia", "a/x", "80%", **dates)
        office.change("mia", undo=change.id)
        assert (x_after(office, 0, 20), office.entry(change.id).state) == ([30, 30], "undone")


def test_nothing_starts_once_its_author_has_lost_the_role_but_what_was_temporary_still_ends(office):
    office.set("mia", "a/x", "80%", until=100)
    comeback = office.change("mia", Edit("a/y", add_managers=["mia"]), start=50)
    office.change("root", Edit("a/y", remove_members=["eve"]), until=100)
    office.change("root", Edit("a/z", add_managers=["mia"]))
    office.change("mia", Edit("a/z", remove_managers=["mia"]), until=100)
    office.dismiss("mia")
    office.users.remove("eve", Removal())
    assert x_after(office, 50, 50) == [40, 30]
    assert (office.entry(comeback.id).state, office.people.user("mia").manages) == ("dropped", ())
    with office.control.store.transaction() as connection:
        assert not connection.exec_driver_sql("SELECT * FROM grants WHERE user = 'eve'").all()


def test_a_project_made_until_a_date_is_closed_then(office):
    office.change("mia", Edit("a/w", "create", "50%"), until=100)
    assert x_after(office, 0, 100) == [15, 30]
    office.change("mia", Edit("a/w", "reopen"))
    assert office.shares()["a/w"] == 25


def test_dates_that_make_no_sense_are_refused(office):
    for dates in ({"until": -1}, {"start": 20, "until": 10}, {"start": float("nan")}, {"until": 1e18}):
        with pytest.raises(InputError, match=r"end|date"):
            office.set("mia", "a/x", "80%", **dates)


def test_a_request_goes_to_the_manager_above_who_may_grant_less(office):
    request = office.ask("ada", "a/x", "90%", until=100)
    assert request.sent_to == ("mia",)
    for wrong in ("ada", "xav", "bob"):
        with pytest.raises(ForbiddenError):
            office.change(wrong, grant=request.id)
    with pytest.raises(InputError, match="one edit"):
        office.change("mia", Edit("a/y", share="80%"), grant=request.id)
    change = office.change("mia", Edit("a/x", share="80%"), grant=request.id, reason="Not all of it.")
    assert x_after(office, 0, 100) == [40, 30]
    assert office.store.request(request.id).change == change.id
    (manager, asking), (asker, answer) = office.notices()
    assert (manager, asker) == ("mia", "ada")
    assert "from 60% to 90% of a" in asking
    assert "granted by mia. Not all of it. a/x goes from 60% to 80%" in answer
    with pytest.raises(InputError, match="granted by mia already"):
        office.change("root", grant=request.id)


def test_nobody_grants_their_own_request_or_asks_for_a_budget_that_is_not_theirs(office):
    assert office.ask("mia", "a", "70%").sent_to == ("root",)
    own = office.ask("mia", "a/x", "70%")
    with pytest.raises(ForbiddenError, match="your own"):
        office.change("mia", grant=own.id)
    assert office.requests.decline(own.id, "", office.who("mia")).state == "withdrawn"
    with pytest.raises(ForbiddenError):
        office.ask("ada", "a/y", "70%")
    with pytest.raises(InputError, match="needs a reason"):
        office.ask("ada", "a/x", "70%", " ")


def test_a_request_for_a_personal_share_is_for_the_manager_of_the_project(office):
    request = office.ask("ada", "a/x", "75%", personal=True)
    assert (request.sent_to, request.summary[:34]) == (("xav",), "ada goes from 50% to 75% of a/x (f")
    with pytest.raises(ForbiddenError):
        office.requests.decline(request.id, "", office.who("eve"))
    assert office.requests.decline(request.id, "Next month.", office.who("xav")).state == "declined"
    assert office.notices()[-1] == ("ada", f"Budget request {request.id} was declined by xav. Next month.")
