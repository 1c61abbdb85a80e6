"""Whether one user's jobs can be kept from the server's secrets, and from other users'."""

import pwd
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from rota._api.users import User
from rota._disk import is_exposed
from rota._errors import InputError
from rota._home import Home
from rota._model.units import listed
from rota._server.control.controller import Controller
from rota._server.process.listening import remembered
from rota._supervisor.system import accounts


def why_inseparable(controller: Controller) -> str | None:
    """A clause that says why jobs cannot be given accounts of their own, if they cannot."""
    if not controller.setup.settings.many_machines:
        return None if accounts.can_switch() else "the server does not run as root"
    nodes = controller.unseparated_nodes()
    return f"Rota does not run as root on {listed(nodes)}" if nodes else None


def why_not_apart(name: str, account: str, users: Iterable[User]) -> str | None:
    """A clause that says whose secrets the account can read, if anyone's."""
    if _is_same(account, accounts.own().name):
        return f"{account} is the server's own account"
    sharers = [user.name for user in users if user.name != name and user.account and _is_same(account, user.account)]
    return f"{account} is also the account of {listed(sharers)}" if sharers else None


def check_account(account: str, why_by_node: Mapping[str, str]) -> None:
    if _uid_of(account) == 0:
        raise InputError(f"The account {account} has user id 0, and no user's job runs as root. Use --account.")
    if why_by_node:
        why = why_by_node[min(why_by_node)]
        nodes = sorted(node for node, each in why_by_node.items() if each == why)
        raise InputError(
            f"Jobs cannot run as {account} on {listed(nodes)}: {why.rstrip('.')}. "
            "Mend that, or name another account with --account."
        )


def exposures(home: Home) -> Iterator[str]:
    """A warning for each of this machine's secrets that other accounts could read."""
    outside = [Path.home() / ".ray" / "auth_token", *([Path(key)] if (key := remembered(home).key) else [])]
    for path in (*home.exposed_secrets(), *filter(is_exposed, outside)):
        yield f"Other accounts, and so jobs, may be able to read {path}. Use `chmod go= {path}`."


def _is_same(account: str, other: str) -> bool:
    return account == other or (_uid_of(account) is not None and _uid_of(account) == _uid_of(other))


def _uid_of(account: str) -> int | None:
    """On the server's machine."""
    with suppress(KeyError):
        return pwd.getpwnam(account).pw_uid
    return None
