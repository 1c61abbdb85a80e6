"""`rota token`, and the commands under it."""

import time
from typing import Annotated

import typer

from rota._api.users import TokenRequest
from rota._cli.common import AsJson, parsed, users_client, whole_number
from rota._cli.terminal import note, print_json
from rota._cli.users import views
from rota._model.units import parse_duration

Expires = Annotated[str, typer.Option(metavar="TIME", help="How long the token lasts, or 'never'.")]

app = typer.Typer(help="Make, list and revoke tokens.")


@app.command("create")
def create_token(
    label: Annotated[str, typer.Option(metavar="TEXT", help="What it is for, to know it by.")] = "",
    expires: Expires = "90d",
    user: Annotated[str | None, typer.Option(metavar="NAME", help="For an operator: whose it is.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make a token, and print it. It cannot be shown again."""
    request = TokenRequest(label, parse_lifetime(expires), user)
    with users_client() as client:
        new = client.create_token(request)
    note(f"Token {new.token.id}, of {new.token.user}, {views.lifetime(new.token)}. It is shown only now.")
    if as_json:
        print_json(new)
    else:
        print(new.secret)


@app.command("list")
def list_tokens(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="For an operator: this user's.")] = None,
    everyone: Annotated[bool, typer.Option("--everyone", help="For an operator: all users'.")] = False,
    every: Annotated[bool, typer.Option("--all", "-a", help="Also list expired and revoked ones.")] = False,
    as_json: AsJson = False,
) -> None:
    """List your tokens."""
    with users_client() as client:
        tokens = [token for token in client.tokens(user, everyone) if every or token.is_valid_at(time.time())]
    if as_json:
        print_json(tokens)
    elif tokens:
        views.print_tokens(tokens)
    else:
        note("There is no token to list. `rota token create` makes one.")


@app.command("revoke")
def revoke_token(
    token_id: Annotated[int, typer.Argument(metavar="ID", parser=whole_number, hidden=True)], as_json: AsJson = False
) -> None:
    """Revoke a token at once. Jobs that were submitted with it go on."""
    with users_client() as client:
        token = client.revoke_token(token_id)
    note(f"Token {token.id}, of {token.user}, is revoked.")
    if as_json:
        print_json(token)


def parse_lifetime(expires: str) -> float | None:
    return None if expires.strip().lower() == "never" else parsed("--expires", expires, parse_duration)
