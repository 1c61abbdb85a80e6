"""`--set key=value`: changing a cluster file before it is checked, so that both obey the same rules."""

from collections.abc import Collection, Sequence

from rota._errors import InputError, quote, suggest
from rota._files.sections.budgets import DEFAULT_PROJECT, walk_entries
from rota._files.settings import setting_names
from rota._files.yaml_reader import YamlValue
from rota._files.yaml_tree import Node, tree_from_data
from rota._model.health import HealthSettings
from rota._model.scenario import SimulationSettings
from rota._model.settings import PolicySettings


def apply_overrides(document: YamlValue, overrides: Sequence[str]) -> YamlValue:
    for override in overrides:
        source = f"--set {override}"
        key, _, text = (part.strip() for part in override.partition("="))
        if not key or not text:
            raise InputError(f"{source}: a key and a value are needed, like policy.lookback=3d.")
        section, _, rest = key.partition(".")
        if section == "budgets":
            document, keys = _locate_share(document, key, source)
        elif section == "gpu_weights" and rest:
            keys = [section, rest]
        elif section == "simulation" and rest.startswith("traffic_across."):
            keys = key.split(".", 2)
        elif key in (plain_keys := _plain_keys()):
            keys = key.split(".")
        else:
            raise _unknown_key(key, plain_keys, source)
        document = document.replaced(keys, Node(text, source, null=text == "null"))
    return document


def _plain_keys() -> list[str]:
    return [
        "name",
        *(f"policy.{name}" for name in setting_names(PolicySettings)),
        *(f"health.{name}" for name in setting_names(HealthSettings)),
        *(f"simulation.{name}" for name in setting_names(SimulationSettings)),
    ]


def _locate_share(document: YamlValue, key: str, source: str) -> tuple[YamlValue, list[str]]:
    """The keys that lead to the share of a budget or a user, and the document with room for them."""
    if not document["budgets"].mapping():
        document = document.replaced(["budgets"], tree_from_data({DEFAULT_PROJECT: 1}, source))
    # Names may hold dots, so the key is matched against the budgets that exist, not split.
    names_by_key = {f"budgets.{'/'.join(names)}": names for names in walk_entries(document["budgets"])}
    budget, _, user = key.partition(".users.")
    if not user and budget not in names_by_key:
        budget = key.removesuffix(".share")
    if budget not in names_by_key:
        ending = f".users.{user}" if user else ".share"
        raise _unknown_key(key, [known + ending for known in names_by_key], source)
    top, *below = names_by_key[budget]
    keys = ["budgets", top, *(step for name in below for step in ("children", name))]
    entry = document
    for step in keys:
        entry = entry[step]
    if not entry.is_mapping:  # the short form, `a: 50`
        document = document.replaced(keys, Node({"share": entry.node}, entry.node.source, entry.node.line))
    return document, [*keys, "users", user] if user else [*keys, "share"]


def _unknown_key(key: str, known: Collection[str], source: str) -> InputError:
    return InputError(f"{source}: {quote(key)} is not a key that can be set. {suggest(key, known)}")
