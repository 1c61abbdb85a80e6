"""`rota size catalogue`."""

from typing import Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.size.flags import CataloguePaths


def catalogue(
    name: Annotated[
        str | None, typer.Argument(metavar="[NAME]", help="A card, node, adapter, switch or model.")
    ] = None,
    paths: CataloguePaths = None,
    as_json: AsJson = False,
) -> None:
    """List the hardware and models that Rota knows, or show one's figures with their sources and gaps.

    Your own figures go in catalogue.yaml in ROTA_HOME, or in a file given as --catalogue.
    """
    from rota._cli.size import catalogue_views as views
    from rota._sizing.catalogue import Entry, find_entry
    from rota._sizing.catalogue_file import load_catalogue
    from rota._sizing.models import PRESETS, find_preset

    known = load_catalogue(paths or ())
    if name is None:
        views.show_catalogue(known, as_json)
        return
    presets = [Entry(name=preset) for preset in PRESETS]
    model = find_preset(name)
    entry = find_entry(model.name if model else name, [*presets, *known.entries], "entry")
    if entry in presets:
        views.show_model(PRESETS[entry.name], as_json)
    else:
        views.show_entry(entry, as_json)
