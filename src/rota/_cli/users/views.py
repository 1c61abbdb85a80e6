"""How users, tokens and the audit log are shown."""

import shlex
import time
from collections.abc import Sequence

from rota._api.users import AuditEntry, AuditOutcome, Token, User
from rota._cli import wording
from rota._cli.terminal import Style, Styled, print_fields, print_line, print_table


def roles(user: User) -> str:
    parts = [
        "owner" if user.owner else "",
        "operator" if user.operator else "",
        f"manager of {', '.join(user.manages)}" if user.manages else "",
        f"member of {', '.join(user.member_of)}" if user.member_of else "",
    ]
    return "; ".join(filter(None, parts)) or "none"


def account(user: User, personal: bool) -> str:
    if user.account is None:
        return "the server's own" if personal else "none yet"
    return user.account + (" (unseparated)" if user.unseparated else "")


def lifetime(token: Token) -> str:
    return "never expires" if token.expires_at is None else f"expires {wording.moment(token.expires_at)}"


def login_line(urls: Sequence[str], secret: str) -> str:
    """Through `echo`, which is part of the shell, so that the token is in no process's arguments."""
    return f"echo {secret} | rota login {shlex.quote(','.join(urls))}"


def print_user(user: User, personal: bool, *more: tuple[str, str]) -> None:
    print_line(user.name, Style.BOLD)
    print_fields([("Roles", roles(user)), ("Account", account(user, personal)), ("Project", user.project), *more])


def print_users(users: Sequence[User]) -> None:
    rows = [(user.name, account(user, len(users) == 1), user.project or "-", roles(user)) for user in users]
    print_table(["NAME", "ACCOUNT", "PROJECT", "ROLES"], rows)


def print_tokens(tokens: Sequence[Token]) -> None:
    rows = [
        (str(token.id), token.user, _state(token), _when(token.created_at), _when(token.expires_at), token.label)
        for token in tokens
    ]
    print_table([">ID", "USER", "STATE", "CREATED", "EXPIRES", "LABEL"], rows)


def print_audit(entries: Sequence[AuditEntry]) -> None:
    rows = [
        (
            str(entry.id),
            _when(entry.at),
            entry.user,
            entry.action,
            Styled(entry.outcome, Style.PLAIN if entry.outcome is AuditOutcome.DONE else Style.YELLOW),
            ": ".join(filter(None, [entry.target, entry.detail])),
        )
        for entry in entries
    ]
    print_table([">ID", "WHEN", "USER", "ACTION", "OUTCOME", "WHAT"], rows, clip=True)


def _state(token: Token) -> Styled:
    if token.is_valid_at(time.time()):
        return Styled("valid", Style.GREEN)
    return Styled("expired" if token.revoked_at is None else "revoked", Style.DIM)


def _when(at: float | None) -> str:
    return "never" if at is None else wording.local_time(at)
