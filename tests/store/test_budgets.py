from rota._api.budgets import BudgetEdit
from rota._server.budgets.reports import change_page
from tests.support.budgets import Office


def test_changes_roles_and_requests_come_back_after_a_restart(control):
    office = Office(control)
    edit = BudgetEdit("a/é", "create", "50%", add_managers=["root"], add_members=["eve"])
    change = office.change("mia", edit, until=100, reason="'; -- <b>")
    request = office.ask("eve", "a/é", "80%", start=10)
    granted = office.change("mia", grant=request.id)
    job = control.submit(project="a/é", hold=True)
    office.restart()
    assert change_page(office.store, "", True, 0, 10).changes == (granted, change)
    assert office.store.requests(open_only=False)[0].change == granted.id
    assert office.people.owner.manages == ("a/é",)
    office.restart(after=10)
    assert office.shares()["a/é"] == 40
    office.restart(after=100)
    assert (control.job(job).state, office.people.owner.manages, office.store.pending()) == ("failed", (), [])
