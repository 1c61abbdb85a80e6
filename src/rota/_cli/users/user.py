"""`rota user`, and the commands under it."""

from collections.abc import Sequence
from typing import Annotated

import typer

from rota._api.users import Removal, UserChanged, UserEdit, UserRequest
from rota._cli.common import AsJson, users_client
from rota._cli.terminal import note, print_json
from rota._cli.users import views
from rota._cli.users.token import Expires, parse_lifetime
from rota._errors import InputError
from rota._home import Home
from rota._model.units import listed_jobs
from rota._plain import to_plain

Name = Annotated[str, typer.Argument(metavar="NAME", hidden=True)]
Project = Annotated[
    str | None, typer.Option(metavar="PATH", help="The project of their jobs that name none. They become a member.")
]
Manager = Annotated[list[str] | None, typer.Option(metavar="BUDGET", help="Make them a manager. May be repeated.")]
Member = Annotated[list[str] | None, typer.Option(metavar="PROJECT", help="Make them a member. May be repeated.")]
Unseparated = Annotated[
    bool, typer.Option("--unseparated", help="Accept that their jobs can read the server's or other users' secrets.")
]

app = typer.Typer(help="Add, list, change and remove users.")


@app.command("add")
def add_user(
    name: Name,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Unix account of their jobs. Default: their name.")
    ] = None,
    project: Project = None,
    operator: Annotated[bool, typer.Option("--operator", help="Let them do everything.")] = False,
    manager: Manager = None,
    member: Member = None,
    unseparated: Unseparated = False,
    expires: Expires = "90d",
    as_json: AsJson = False,
) -> None:
    """Add a user, and print the line with which they log in."""
    request = UserRequest(
        name, account, project, operator, manager or (), member or (), unseparated, parse_lifetime(expires)
    )
    with users_client() as client:
        added = client.add_user(request)
        urls = _urls_for_others(client.urls())
    assert added.token is not None
    line = views.login_line(urls, added.token.secret)
    _note_change("Added", added)
    note(f"Give them this line. Its token is shown only now, and {views.lifetime(added.token.token)}.")
    if urls[0].startswith("https:"):
        note("If the server's certificate is from a private authority, they must add --ca FILE.")
    if as_json:
        print_json({**to_plain(added), "login": line})
    else:
        print(line)


@app.command("list")
def list_users(as_json: AsJson = False) -> None:
    """List the users and their roles."""
    with users_client() as client:
        users = client.all_users()
    if as_json:
        print_json(users)
    else:
        views.print_users(users)


@app.command("show")
def show_user(name: Name, as_json: AsJson = False) -> None:
    """Show a user's roles, account and default project."""
    with users_client() as client:
        if as_json:
            print_json(client.user(name))
        else:
            views.print_user(client.user(name), client.whoami().personal)


@app.command("set")
def set_user(
    name: Name,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="The Unix account of their jobs, those that wait included.")
    ] = None,
    project: Project = None,
    operator: Annotated[bool | None, typer.Option("--operator/--no-operator", help="Let them do everything.")] = None,
    manager: Manager = None,
    no_manager: Annotated[list[str] | None, typer.Option(metavar="BUDGET", help="Take that role away.")] = None,
    member: Member = None,
    no_member: Annotated[list[str] | None, typer.Option(metavar="PROJECT", help="Take that role away.")] = None,
    unseparated: Unseparated = False,
    as_json: AsJson = False,
) -> None:
    """Change a user. What is left out stays as it is."""
    edit = UserEdit(
        account, project, operator, manager or (), member or (), no_manager or (), no_member or (), unseparated
    )
    if unseparated and account is None:
        raise InputError("--unseparated goes with --account.")
    if edit == UserEdit():
        raise InputError("Say what to change. See `rota user set --help`.")
    with users_client() as client:
        changed = client.change_user(name, edit)
    _note_change("Changed", changed)
    if as_json:
        print_json(changed)


@app.command("remove")
def remove_user(
    name: Name,
    cancel_jobs: Annotated[bool, typer.Option("--cancel-jobs", help="Cancel their unfinished jobs.")] = False,
    let_finish: Annotated[bool, typer.Option("--let-finish", help="Leave those to run, waiting ones too.")] = False,
    as_json: AsJson = False,
) -> None:
    """Remove a user, and revoke their tokens. Their jobs stay in the history."""
    if cancel_jobs and let_finish:
        raise InputError("Choose either --cancel-jobs or --let-finish.")
    with users_client() as client:
        removed = client.remove_user(name, Removal("cancel" if cancel_jobs else "finish" if let_finish else None))
    note(f"Removed {name}, and revoked their tokens.")
    if removed.cancelled:
        note(f"Cancelled {listed_jobs(removed.cancelled)}.")
    if removed.finishing:
        note(f"Left {listed_jobs(removed.finishing)} to finish.")
    if as_json:
        print_json(removed)


def _note_change(verb: str, change: UserChanged) -> None:
    user = change.user
    account = f" Their jobs run as {user.account}." if user.account else ""
    project = f" Their default project is {user.project}." if user.project else ""
    note(f"{verb} {user.name}, with these roles: {views.roles(user)}.{account}{project}")
    for warning in change.warnings:
        note(warning)


def _urls_for_others(urls: Sequence[str]) -> list[str]:
    home = Home.locate()
    own = home.address()
    if own is None or own.url not in urls:
        return list(urls)
    if not home.chosen_port():  # a login must find the server after its next start too
        home.choose_port(port := int(own.url.rpartition(":")[2]))
        note(f"From now on the server keeps its port, {port}.")
    return [(own.public_url or url) if url == own.url else url for url in urls]
