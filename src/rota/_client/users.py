"""The client for users, tokens and the audit log. It is not public."""

import urllib.parse
from contextlib import closing

from rota._api import LARGEST_ID, LARGEST_PAGE, users
from rota._client.calls import read_answer
from rota._client.client import Client
from rota._client.connection import Connection
from rota._client.login import Login
from rota._errors import NotFoundError, quote
from rota._home import Home
from rota._plain import to_plain


class UsersClient(Client):
    def urls(self) -> list[str]:
        return [target.url for target in self._connection.targets()]

    def whoami(self) -> users.Identity:
        return self._get(users.Identity, "/whoami")

    def all_users(self) -> list[users.User]:
        return list(self._get(users.UserList, "/users").users)

    def user(self, name: str) -> users.User:
        return self._get(users.User, _path_of(name))

    def add_user(self, request: users.UserRequest) -> users.UserChanged:
        return self._post(users.UserChanged, "/users", request)

    def change_user(self, name: str, edit: users.UserEdit) -> users.UserChanged:
        return self._post(users.UserChanged, _path_of(name), edit)

    def remove_user(self, name: str, removal: users.Removal) -> users.UserRemoved:
        return self._post(users.UserRemoved, f"{_path_of(name)}/remove", removal)

    def tokens(self, user: str | None = None, everyone: bool = False) -> list[users.Token]:
        return list(self._get(users.TokenList, "/tokens", user=user, everyone=everyone).tokens)

    def create_token(self, request: users.TokenRequest) -> users.NewToken:
        return self._post(users.NewToken, "/tokens", request)

    def revoke_token(self, token_id: int) -> users.Token:
        if not 1 <= token_id <= LARGEST_ID:
            raise NotFoundError(f"There is no token {token_id}.")
        return self._post(users.Token, f"/tokens/{token_id}/revoke")

    def audit(self, wanted: users.AuditFilter, before: int, limit: int) -> users.AuditPage:
        """As one page, however many it takes."""
        entries: list[users.AuditEntry] = []
        for page in self._pages(users.AuditPage, "/audit", min(limit, LARGEST_PAGE), before, **to_plain(wanted)):
            entries += page.entries
            if len(entries) >= limit:
                break
        has_more = len(entries) > limit or page.next is not None
        return users.AuditPage(tuple(entries[:limit]), entries[limit - 1].id if has_more else None, page.pruned_until)


def try_login(home: Home, login: Login) -> users.Identity:
    with closing(Connection(",".join(login.urls), login.token, home, login)) as connection:
        return read_answer(users.Identity, connection.request("GET", "/whoami"))


def _path_of(name: str) -> str:
    if "/" in name or not name.strip(".") or not name.isprintable():  # it would be read as another path
        raise NotFoundError(f"There is no user {quote(name)}.")
    return f"/users/{urllib.parse.quote(name, safe='')}"
