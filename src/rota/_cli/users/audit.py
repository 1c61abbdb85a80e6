"""`rota audit`."""

from typing import Annotated

import typer

from rota._api import LARGEST_ID
from rota._api.users import AuditFilter
from rota._cli.common import AsJson, moment_or_age, parsed, users_client, whole_number
from rota._cli.options import number
from rota._cli.terminal import note, print_json
from rota._cli.users import views
from rota._cli.wording import local_time
from rota._errors import InputError


def audit(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Only what this user did.")] = None,
    action: Annotated[str | None, typer.Option(metavar="TEXT", help="Only actions with this in their name.")] = None,
    target: Annotated[
        str | None, typer.Option(metavar="WORDS", help="Only what was done to 'job 12', 'user ada' or a node.")
    ] = None,
    since: Annotated[
        str | None, typer.Option(metavar="WHEN", help="A time like 2027-03-01, or an age like 2d.")
    ] = None,
    until: Annotated[str | None, typer.Option(metavar="WHEN", help="Likewise.")] = None,
    limit: Annotated[int, number("How many entries at most.")] = 50,
    before: Annotated[
        int | None, typer.Option(metavar="ID", parser=whole_number, help="Only entries older than this one.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Show who changed what, or tried to, newest first."""
    for flag, value in (("--limit", limit), ("--before", before)):
        if value is not None and not 1 <= value <= LARGEST_ID:
            raise InputError(f"{flag} must be from 1 to {LARGEST_ID:,}.")
    wanted = AuditFilter(
        user, action, target, parsed("--since", since, moment_or_age), parsed("--until", until, moment_or_age)
    )
    with users_client() as client:
        page = client.audit(wanted, before or 0, limit)
    if as_json:
        print_json(page.entries)
    elif page.entries:
        views.print_audit(page.entries)
    else:
        note("No entry of the audit log matches.")
    if page.next:
        note(f"There are older entries. Add --before {page.next} to see them.")
    elif page.pruned_until:
        note(f"Entries from before {local_time(page.pruned_until)} are no longer kept, under retention.events.")
