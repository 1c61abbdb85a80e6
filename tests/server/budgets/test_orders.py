"""Managers divide their own budgets: shares, rights, closing, and undoing."""

import random
from contextlib import suppress

import pytest

from rota._api.budgets import BudgetEdit as Edit
from rota._api.request import JobRequest
from rota._api.users import UserRequest
from rota._errors import InputError, NotFoundError, RotaError
from rota._model.units import HOUR
from rota._server.budgets.reports import change_page, tree_for
from rota._server.users.people import ForbiddenError
from tests.support.budgets import Office
from tests.support.people import SHARED_ACCOUNT

AT_FIRST = {"a/x": 30, "a/y": 15, "a/z": 5, "b/p": 25, "b/q": 25}


@pytest.fixture
def office(control):
    return Office(control)


def test_a_share_is_the_same_in_each_way_of_writing_it_and_the_neighbours_make_room(office):
    forms = ["20%", "20 % of parent", "10% of the cluster", "168h", "168 GPU-hours a week", "168 gpu-h/week", 10]
    assert len({office.plan("mia", Edit("a/x", share=share)).id for share in forms}) == 1
    change = office.set("mia", "a/x", "168h", reason="Quiet month")
    assert office.shares() == AT_FIRST | {"a/x": 10, "a/y": 30, "a/z": 10}
    assert change.summary == ("a/x goes from 60% to 20% of a (from 504 to 168 GPU-hours a week).",)
    assert (change.by, change.at, change.reason) == ("mia", office.control.now, "Quiet month")
    assert [(each.path, each.before.of_parent, each.after.of_parent) for each in change.shifts][1] == ("a/y", 0.3, 0.6)


def test_an_impossible_edit_is_refused_with_its_cause(office):
    for edits, cause in [
        ([Edit("a/x", share="1,000h")], "more than all of a, which has 50% of the cluster, or 840 GPU-hours"),
        ([Edit("a/x", share="100%")], "leaves nothing of a for a/y and a/z"),
        ([Edit("a/x", share="70%"), Edit("a/y", share="40%")], "gives out 110% of a"),
        ([Edit(f"a/{name}", share="30%") for name in "xyz"], "add up to 100%"),
        ([Edit("a/x", share="nan")], "is not a share"),
        ([Edit("a/x", share="-5%")], "negative"),
        ([Edit("a/x", share="1,5%")], "decimals with a point"),
        ([Edit("a/xx", share=1)], "Did you mean 'a/x'"),
        ([Edit("a/x", "create", 1)], "already"),
        ([Edit("a/w", "create")], "needs a share"),
        ([Edit("a/", "create", 1)], "cannot be empty"),
        ([Edit("a/w\n", "create", 1)], "cannot be a budget's name"),
        ([Edit("a/x", "reopen")], "not closed"),
        ([Edit("a", add_members=["ada"])], "only a project has members"),
        ([Edit("a/x", add_members=["nobody"])], "no user 'nobody'"),
        ([Edit("a/x", remove_members=["bob"])], "not a member"),
        ([Edit("a/x", share="60%")], "would change nothing"),
        ([Edit("a", "close"), Edit("b", "close")], "no budget"),
    ]:
        with pytest.raises(InputError, match=cause):
            office.change("root", *edits)
    assert office.shares() == AT_FIRST


def test_a_manager_touches_nothing_above_or_beside_their_budget(office):
    operators = office.set("root", "a", "40%")
    for by, edit in [
        ("mia", Edit("a", share="90%")),
        ("mia", Edit("a", "close")),
        ("mia", Edit("a", add_managers=["eve"])),
        ("mia", Edit("b/p", share=0)),
        ("mia", Edit("b/p", add_members=["mia"])),
        ("mia", Edit("ab", "create", 1)),
        ("xav", Edit("a/x", share="90%")),
        ("xav", Edit("a/y", user_shares={"eve": 0})),
        ("ada", Edit("a/x", user_shares={"ada": 9})),
    ]:
        with pytest.raises(ForbiddenError):
            office.change(by, edit)
    with pytest.raises(ForbiddenError, match="Only an operator may change the share of a, and mia manages a"):
        office.change("mia", undo=operators.id)
    branches = tree_for(office.people.user("xav"), office.control.controller.setup, office.people.users).branches
    assert [(each.path, each.may_resize) for each in branches if each.may_divide] == [("a/x", False)]


def test_a_manager_who_leaves_out_part_of_a_path_is_pointed_to_the_budget(office):
    with pytest.raises(NotFoundError, match=r"There is no budget 'x'\. Did you mean 'a/x'"):
        office.change("mia", Edit("x", share="30%"))


def test_whatever_a_manager_tries_the_rest_of_the_cluster_keeps_its_parts_and_a_restart_keeps_theirs(office):
    dice, made = random.Random(7), []
    for _ in range(80):
        path = dice.choice(["a", "b", "b/p", "a/x", "a/y", "a/z", "a/w", "a/x/k", "a/x/l"])
        edit = Edit(path, dice.choice(["set", "set", "create", "close", "reopen"]), dice.choice([None, 0, 3, "25%"]))
        dates = dice.choice([{}, {"until": 50}, {"start": 20}, {"start": 10, "until": 90}])
        with suppress(InputError, ForbiddenError):
            undoing = made and dice.random() < 0.2
            made.append(
                office.change("mia", undo=dice.choice(made).id) if undoing else office.change("mia", edit, **dates)
            )
        office.pass_time(7)
        assert office.shares("b") == {"b/p": 25, "b/q": 25}
        assert sum(office.shares("a").values()) <= 50.05
    shares = office.shares()
    office.restart()
    assert len(made) > 10
    assert office.shares() == shares


def test_a_manager_creates_a_project_and_names_its_people(office):
    office.change("mia", Edit("a/w", "create", "50%", add_managers=["bob"], add_members=["ada", "eve"]))
    assert office.shares("a") == {"a/x": 15, "a/y": 7.5, "a/z": 2.5, "a/w": 25}
    change = office.change("bob", Edit("a/w", user_shares={"ada": "75%"}))
    assert change.summary == ("ada goes from 50% to 75% of a/w (from 210 to 315 GPU-hours a week).",)
    office.change("xav", Edit("a/x", remove_members=["ada"]))
    request, _ = office.people.submission("ada", JobRequest(["train"]), office.shares())
    assert request.project == "a/w"


def test_new_shares_reorder_the_queue_with_no_rebuild(office):
    control = office.control
    control.submit(project="b/p", gpus=10, min_runtime=HOUR)
    x, y = (control.submit(project=project, gpus=1, min_runtime=HOUR) for project in ("a/x", "a/y"))
    scheduler = control.controller.scheduler()
    assert scheduler.queue_order() == [x, y]
    change = office.set("mia", "a/x", 0)
    assert control.controller.scheduler() is scheduler
    assert scheduler.queue_order() == [y, x]
    assert "only free jobs" in change.effects[0]
    with pytest.raises(InputError, match="has no share"):
        control.submit(project="a/x", gpus=1, min_runtime=HOUR)


def test_standings_after_a_change_in_place_are_those_of_a_rebuilt_scheduler(office):
    control = office.control
    control.submit(project="a/x", gpus=4, min_runtime=HOUR)
    office.pass_time(20 * HOUR)
    office.change("mia", Edit("a/x", share="10%", user_shares={"ada": 3}))
    office.pass_time(20 * HOUR)
    before = control.reports.budgets()
    office.restart()
    assert control.reports.budgets() == before
    assert next(each for each in before.budgets if each.path == "a/x").allocated_gpu_hours == pytest.approx(60 + 10)


def test_projects_with_no_jobs_come_and_go_with_no_rebuild_and_are_scheduled_as_after_one(office):
    control = office.control
    done = control.submit(project="a/z", gpus=10, min_runtime=HOUR)
    office.pass_time(HOUR)
    control.end(done)
    scheduler = control.controller.scheduler()
    office.change("mia", Edit("a/z", "close"), Edit("a/w", "create", "50%"), Edit("a/w/k", "create"))
    assert control.controller.scheduler() is scheduler
    jobs = [control.submit(project=path, gpus=10, min_runtime=HOUR) for path in ("a/x", "a/x", "a/w/k", "b/p")]
    in_place = scheduler.queue_order(), control.reports.budgets()
    assert in_place[0].index(jobs[2]) < in_place[0].index(jobs[1])
    office.restart()
    assert (control.controller.scheduler().queue_order(), control.reports.budgets()) == in_place


def test_closing_fails_waiting_jobs_lets_running_ones_finish_and_sheds_no_use(office):
    control = office.control
    done = control.submit(project="a/x", gpus=10, min_runtime=HOUR)
    office.pass_time(HOUR)
    control.end(done)
    running, waiting = (control.submit(project="a/x", gpus=10, min_runtime=HOUR) for _ in range(2))
    change = office.change("mia", Edit("a/x", "close"))
    assert [effect.rpartition(": ")[2] for effect in change.effects] == [f"job {waiting}.", f"job {running}."]
    assert [control.job(job).state for job in (done, running, waiting)] == ["completed", "running", "failed"]
    assert office.shares("a") == {"a/y": 37.5, "a/z": 12.5}
    rival = control.submit(project="a/y", gpus=10, min_runtime=HOUR)
    office.pass_time(HOUR)
    assert control.job(running).state == "stopping"
    control.end(running)
    assert control.job(rival).state == "running"
    assert control.reports.budgets().budgets[0].used_gpu_hours == pytest.approx(20)

    office.change("mia", Edit("a/x", "reopen"))
    assert office.shares() == AT_FIRST
    assert control.reports.budgets().budgets[1].used_gpu_hours == pytest.approx(20)
    assert office.people.user("xav").manages == ("a/x",)


def test_an_edit_is_refused_if_its_budgets_or_jobs_changed_since_the_preview(office):
    edit, closing = Edit("a/x", share="20%"), Edit("a/z", "close")
    seen = office.plan("mia", edit).id
    office.set("root", "a/y", 35)
    with pytest.raises(InputError, match="changed since the preview"):
        office.change("mia", edit, expected=seen)
    seen = office.plan("mia", closing).id
    office.control.submit(project="a/z")
    with pytest.raises(InputError, match="changed since the preview"):
        office.change("mia", closing, expected=seen)
    seen = office.plan("mia", edit).id
    office.set("bob", "b/p", 2)
    assert office.change("mia", edit, expected=seen).state == "made"


def test_changes_are_undone_unless_a_later_one_stands_on_them(office):
    created = office.change("mia", Edit("a/w", "create", "50%", add_members=["ada"]))
    divided = office.change("mia", Edit("a/w/k", "create"))
    first, second = office.set("mia", "a/x", "20%"), office.set("root", "a/x", "10%")
    with pytest.raises(InputError, match=f"change {second.id} by root has since set the share of a/x"):
        office.change("mia", undo=first.id)
    with pytest.raises(InputError, match=f"change {divided.id} by mia has since set whether a/w/k is open"):
        office.change("mia", undo=created.id)
    undoings = [office.change("mia", undo=change.id) for change in (second, first, divided, created)]
    assert office.shares() == AT_FIRST
    assert office.people.user("ada").member_of == ("a/x",)
    with pytest.raises(InputError, match="is undone"):
        office.change("mia", undo=first.id)
    office.change("mia", undo=undoings[1].id)
    assert office.shares()["a/x"] != 30


def test_the_history_is_paged_and_has_roles_from_an_operator_and_the_neighbours_changes(office):
    office.set("mia", "a/y", 5)
    office.set("bob", "b/p", 5)
    office.dismiss("xav")
    page = change_page(office.store, "a/x", False, 0, 1)
    assert (page.changes[0].by, page.changes[0].summary) == ("root", ("xav is no longer a manager of a/x.",))
    page = change_page(office.store, "a/x", False, page.next, 1)
    assert [each.by for each in page.changes] == ["mia"]


@pytest.mark.parametrize("committed", [True, False])
def test_after_a_failed_commit_the_tree_the_roles_and_the_history_agree(office, monkeypatch, committed):
    record = office.control.store.record_setup

    def fail(*arguments):
        if committed:
            record(*arguments)
        raise RotaError("The connection was lost.")

    monkeypatch.setattr(office.control.store, "record_setup", fail)
    before = office.store.next_id()
    with pytest.raises(RotaError):
        office.change("mia", Edit("a/y", share=0, add_managers=["eve"]))
    happened = office.shares()["a/y"] == 0, bool(office.people.user("eve").manages), office.store.next_id() > before
    assert happened == (committed,) * 3


def test_a_user_is_added_with_no_role_and_a_manager_then_makes_them_a_member(office):
    added = office.users.add(UserRequest("new", unseparated=True), SHARED_ACCOUNT["account"], {})
    assert any("no role" in warning for warning in added.warnings)
    assert not office.people.user("new").may_submit_to("a/x")
    office.change("mia", Edit("a/x", add_members=["new"]))
    assert office.people.user("new").may_submit_to("a/x")
