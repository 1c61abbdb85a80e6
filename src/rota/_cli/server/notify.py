"""`rota notify`."""

import time
from typing import Annotated

import typer

from rota._cli import wording
from rota._cli.common import AsJson
from rota._cli.quick import QuickGroup
from rota._cli.terminal import Style, note, print_json, print_line, print_table
from rota._model.units import format_duration

app = typer.Typer(cls=QuickGroup, help="Try the notices that the cluster file sets up, or see those that wait.")


@app.command("test")
def try_out(
    user: Annotated[str | None, typer.Option(metavar="NAME", help="Send it to this user. Default: you.")] = None,
    as_json: AsJson = False,
) -> None:
    """Send a message on each channel now, and say how that went."""
    from rota._client.notices import NoticesClient

    with NoticesClient() as client:
        trials = client.try_notices(user)
    if as_json:
        print_json(trials)
    for trial in () if as_json else trials:
        if trial.error:
            print_line(f"{trial.channel}: not sent. {trial.error}", Style.RED)
        else:
            print_line(f"{trial.channel}: sent to {trial.to or 'the webhook'}.")
    raise typer.Exit(int(any(trial.error for trial in trials)))


@app.command()
def status(as_json: AsJson = False) -> None:
    """List the notices that wait to be sent, and why."""
    from rota._client.notices import NoticesClient

    with NoticesClient() as client:
        found = client.notices()
    if as_json:
        print_json(found)
        return
    set_up = f"Notices go by {' and '.join(found.channels)}." if found.channels else "No notices are set up."
    note(set_up if found.waiting else f"{set_up} None waits.")
    rows = [
        (
            each.user,
            each.via or "any",
            str(each.count),
            format_duration(max(0, round(time.time() - each.since))),
            wording.moment(each.retry_at) if each.retry_at else "",
            each.error or "",
        )
        for each in found.waiting
    ]
    if rows:
        print_table(["USER", "CHANNEL", ">NOTICES", ">FOR", "NEXT TRY", "LAST ERROR"], rows)
