"""The budgets as YAML, and what a cluster file does to changes that were made in the database."""

import pytest
import yaml

from rota._api.budgets import BudgetEdit as Edit
from rota._errors import InputError
from rota._server.config.setup import Setup, many_machines_setup
from rota._server.users.people import ForbiddenError
from tests.support.budgets import BUDGETS, Office, setup_of


@pytest.fixture
def office(control):
    return Office(control)


def test_an_export_applies_as_no_change_whatever_the_names(office):
    for name in ("no", "007", 'é: "#1", {x}', "<b>=1+1"):
        office.change("mia", Edit(f"a/{name}", "create", "7%", {"ada": "30%"}, ["bob"], add_members=["ada", "eve"]))
    office.change("mia", Edit("a/z", "close"))
    for within in ("", "a", "a/007", "a/x"):
        assert office.plan("eve", yaml=office.export(within)).summary == ()
    assert list(yaml.safe_load(office.export("a"))["budgets"])[2:] == ["no", "007", 'é: "#1", {x}', "<b>=1+1"]


def test_a_managers_file_creates_resizes_closes_and_names_people_in_one_change(office):
    text = """
        within: a
        budgets:
          x: {share: 50%, members: [ada], users: {ada: 2}}
          w: {share: 420h, managers: [eve], children: {k: 25%, l: 75%}}
    """
    change = office.change("mia", yaml=text)
    assert office.shares("a") == {"a/x": 25, "a/w/k": 6.25, "a/w/l": 18.75}
    eve, xav = office.people.user("eve"), office.people.user("xav")
    assert (eve.manages, eve.member_of, xav.manages) == (("a/w",), ("a/y",), ("a/x",))
    assert office.plan("mia", yaml=text).summary == ()
    office.change("mia", undo=change.id)
    assert office.shares("a") == {"a/x": 30, "a/y": 15, "a/z": 5}


def test_a_file_needs_the_right_to_all_that_it_changes_and_to_nothing_else(office):
    whole = office.export()
    for text in (whole.replace("share: 50", "share: 51", 1), whole[: whole.index("  b:")], "within: b"):
        with pytest.raises(ForbiddenError):
            office.change("mia", yaml=text)
    assert office.change("mia", yaml=whole.replace("share: 60", "share: 10")).kind == "yaml"


def test_an_old_export_does_not_take_back_what_was_changed_since(office):
    old = office.export("a")
    office.change("mia", yaml=old.replace("share: 60", "share: 10"))
    office.change("mia", yaml=old)
    later = office.set("root", "a/y", 1)
    with pytest.raises(InputError, match=f"change {later.id} by root has set the share of a/y"):
        office.change("mia", yaml=old)


def test_a_wrong_file_is_refused_with_its_line(office):
    for text, cause in [
        ("", "no budgets here"),
        ("version: 2", "Upgrade Rota"),
        ("budgets:\n  a: {share: lots}", r"2: budgets.a.share: 'lots' is not a share"),
        ("budgets:\n  a: {share: 1, manager: mia}", "Did you mean 'managers'"),
        ("within: c", "no budget 'c'"),
    ]:
        with pytest.raises(InputError, match=cause):
            office.change("root", yaml=text)


@pytest.mark.parametrize("way", ["apply_file", "restart"])
def test_a_new_cluster_file_has_its_way_except_where_the_database_was_changed(office, way):
    office.set("mia", "a/x", "20%")
    office.change("bob", Edit("b/q", user_shares={"ada": 2}))
    file = {"a": {"share": 75, "children": {"x": 1, "y": 1, "z": 10}}, "b": {"share": 25, "children": {"r": 1}}}
    getattr(office, way)(file)
    expected = {"a/x": 15, "a/y": 45, "a/z": 15, "b/r": 12.5, "b/q": 12.5}
    assert office.shares() == expected
    entry = office.entry(office.store.next_id() - 1)
    assert (entry.kind, entry.by) == ("file", "root" if way == "apply_file" else "rota up")
    assert [effect.partition(",")[0] for effect in entry.effects] == [
        "The file changes the share of a/x",
        "The file changes the share of a/y",
        "The file drops b/q",
    ]
    office.restart(file)
    assert office.shares() == expected
    office.change("root", undo=entry.id)
    assert office.shares() == {"a/x": 10, "a/y": 30, "a/z": 10, "b/p": 25, "b/q": 25}


def test_the_difference_says_what_is_set_aside_and_budget_apply_overrules_that(office):
    office.set("mia", "a/x", "20%")
    file = BUDGETS | {"a": {"share": 50, "children": {"x": 40, "y": 30, "z": 10}}}
    (difference,) = office.apply_file(file).differences
    assert "the share of a/x, which stays" in difference.text
    office.change("root", yaml=yaml.safe_dump({"name": "lab", "budgets": file}))
    assert (office.shares()["a/x"], office.control.controller.setup.overrides) == (25, ())


def test_changes_outlive_the_joining_of_nodes(office):
    office.set("mia", "a/x", "20%")
    many = many_machines_setup(setup_of().settings).with_tree(office.control.controller.setup.tree)
    for setup in (many.with_joined({}), Setup.from_dict(many.to_dict())):
        assert setup.cluster.project_shares()["a/x"] == pytest.approx(0.1)
        assert setup.settings.fingerprint == many_machines_setup(setup_of().settings).settings.fingerprint
