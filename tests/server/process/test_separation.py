"""Servers that cannot keep their users' jobs apart say so."""

import os

import pytest

from rota._api.users import UserRequest
from rota._errors import InputError
from rota._home import Home
from rota._server.process import separation
from rota._server.users.orders import UserOrders
from rota._server.users.people import People
from rota._supervisor.system import accounts
from tests.support.control import ADA
from tests.support.people import open_folder


def test_a_server_that_is_not_root_takes_a_second_user_only_if_that_is_accepted(control, monkeypatch):
    monkeypatch.setattr(accounts, "can_switch", lambda: False)
    job, people = control.submit(), People(control.store, ADA, "token")
    orders = UserOrders(control.controller, people, people.bearer(None, control.now))

    def add(**fields):
        request = UserRequest("bob", project="a", **fields)
        return orders.add(request, orders.account_for(request), {})

    with pytest.raises(InputError, match=r"does not run as root.*--unseparated"):
        add()
    assert people.personal
    assert "cannot be kept apart" in add(unseparated=True).warnings[0]
    # Named outright, so that they would not become root's if the server were later started as root.
    assert {(user.account, user.unseparated) for user in people.users.values()} == {("ada", True)}
    assert control.store.job(job).program.account == "ada"


def test_a_secret_that_other_accounts_can_reach_is_warned_of(monkeypatch):
    with open_folder() as folder:
        monkeypatch.setitem(os.environ, "HOME", str(folder))
        home = Home(folder / "home")
        home.path.mkdir(mode=0o700)
        home.ensure_token()
        (ray_token := folder / ".ray" / "auth_token").parent.mkdir(mode=0o700)
        ray_token.touch()
        for secret in (home.token_file, ray_token):
            secret.chmod(0o644)
        assert list(separation.exposures(home)) == []
        for secret in (home.token_file, ray_token):
            secret.parent.chmod(0o755)
        warned = [warning.split()[-1] for warning in separation.exposures(home)]
        assert warned == [f"{home.token_file}`.", f"{ray_token}`."]
