"""`rota config` and the commands under it."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.config import ConfigChange
from rota._api.startup import Settings
from rota._cli.common import AsJson, connect, is_agreed
from rota._cli.quick import QuickGroup
from rota._cli.terminal import Style, note, print_json, print_line, print_paragraph
from rota._errors import InputError, RotaError
from rota._model.units import listed

if TYPE_CHECKING:
    from rota._client.client import Client

app = typer.Typer(cls=QuickGroup, help="Show the cluster file in force, or change it with no restart.")


@app.command()
def show(as_json: AsJson = False) -> None:
    """Print the cluster file that is in force, with its commands and any secrets in them."""
    with connect() as client:
        config = client.config()
        if not as_json:
            _note_overrides(client)
    if as_json:
        print_json(config)
    elif config.file is None:
        note("The server has no cluster file. `rota config apply FILE` gives it one.")
    else:
        import yaml

        note(f"In force, from {config.file}:")
        print(yaml.safe_dump(config.cluster, sort_keys=False, default_flow_style=None), end="")


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The whole of the new cluster file.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only check it, and show the difference.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")] = False,
    as_json: AsJson = False,
) -> None:
    """Check a cluster file, show what it changes, and put it in force. Running jobs keep running."""
    from rota._files.cluster_file import cluster_to_dict, read_cluster

    cluster = cluster_to_dict(read_cluster(file, nodes_optional=True))
    with connect() as client:
        change = client.check_config(cluster, file)
        wanted = bool(change.differences) and not dry_run
        if wanted and not yes and (as_json or not sys.stdin.isatty()):
            raise InputError("There is nobody to ask. Add --yes to apply the change, or --dry-run to see it.")
        if not as_json:
            _print_change(change)
        if wanted and not (yes or is_agreed()):
            raise RotaError("Nothing was changed.")
        if wanted:
            change = client.apply_config(cluster, file, expected=change.id)
        _note_overrides(client)
    if as_json:
        print_json(change)
    if change.applied:
        note("It is in force, and will be after a restart.")
    else:
        note("Nothing was changed." if change.differences else "That is in force already.")


def served_settings(client: "Client") -> Settings:
    config, server = client.config(), client.server()
    return Settings(
        config.cluster or None, config.file, server.emulated and not server.many_machines, server.many_machines
    )


def note_if_replaced(client: "Client", asked: Settings) -> None:
    """For a server that has just been started with a cluster file."""
    if served_settings(client).fingerprint != asked.fingerprint:
        note(
            f"What {asked.config} says was replaced by `rota config apply`, and that stays in force. "
            f"To go back, run `rota config apply {asked.config}`."
        )
    _note_overrides(client)


def _note_overrides(client: "Client") -> None:
    if paths := [branch.path for branch in client.budget_tree().branches if branch.differs_from_file]:
        note(
            f"For {listed(paths)}, what was set with `rota budget` is in force, and not the cluster file. "
            "`rota budget apply FILE` shows the difference, and can overrule it."
        )


def _print_change(change: ConfigChange) -> None:
    for part in dict.fromkeys(each.part for each in change.differences):
        print_line(part, Style.BOLD)
        for each in change.differences:
            if each.part == part:
                print_paragraph(f"  {each.text}")
    if change.differences:
        print_line()
        for effect in change.effects or ["No job is ended by this, and every promised start is kept."]:
            print_paragraph(effect, Style.YELLOW if change.effects else Style.PLAIN)
    sys.stdout.flush()
