"""What each flag and argument may be: a choice, a path, or something that the server knows."""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from enum import StrEnum
from importlib import import_module
from itertools import islice
from typing import TYPE_CHECKING, Any

from rota._api.selection import JobFilter
from rota._model.jobs import ISLAND_LEVEL, NODE_LEVEL, JobState

if TYPE_CHECKING:
    from rota._client.users import UsersClient

Words = Mapping[str, str]  # each with a description, or none
Source = Callable[[str], Words]  # given what has been typed of the word

_PATIENCE_SECONDS = 1.5
_MOST_JOBS = 300
_WAITING = (JobState.QUEUED, JobState.HELD)
_UNFINISHED = tuple(state for state in JobState if not state.final)


class FoundByShell(StrEnum):
    FILES = "files"
    FOLDERS = "folders"


def source_for(path: Sequence[str], parameter: Any) -> Source | FoundByShell:
    """The most particular row of `SOURCES` that fits, or else what the parameter's declaration says."""
    for depth in range(len(path), -1, -1):
        if source := SOURCES.get(" ".join([*path[:depth], key_of(parameter)])):
            return source
    metavar = (parameter.metavar or "").strip("[].")
    if choices := parameter.type_descriptor.choices:
        return _choice(*map(str, choices))
    if metavar.endswith("DIR"):
        return FoundByShell.FOLDERS
    if any(mark in metavar for mark in ("FILE", ".csv", ".yaml", ".json", "CSV", "ENSEMBLE", "COMMAND")):
        return FoundByShell.FILES
    return _choice()


def key_of(parameter: Any) -> str:
    """A flag goes by its name, and an argument by what the usage line calls it."""
    return str(parameter.opts[0] if parameter.param_type_name == "option" else parameter.metavar.strip("[]."))


def _choice(*words: str) -> Source:
    return lambda _typed: dict.fromkeys(words, "")


def _listed_in(module: str, name: str) -> Source:
    return lambda _typed: dict.fromkeys(map(str, getattr(import_module(f"rota.{module}"), name)), "")


def _catalogued(kind: str) -> Source:
    def names(_typed: str) -> Words:
        from rota._sizing.catalogue_file import load_catalogue

        return {entry.name: "" for entry in getattr(load_catalogue(), kind).values()}

    return names


def _live(ask: Callable[["UsersClient", str], Words]) -> Source:
    """Nothing, if no server answers in time. None is ever started."""

    def source(typed: str) -> Words:
        from rota._client.users import UsersClient

        found: dict[str, str] = {}

        def fetch() -> None:
            with suppress(Exception), UsersClient() as client:
                found.update(ask(client, typed))

        # A thread, as no timeout covers looking up a name.
        thread = threading.Thread(target=fetch, daemon=True)
        thread.start()
        thread.join(_PATIENCE_SECONDS)
        return dict(found)

    return source


def _jobs(*states: JobState) -> Source:
    """The newest of the caller's own, or of anyone's if none of those fits."""

    def ask(client: "UsersClient", typed: str) -> Words:
        for mine in (True, False):
            jobs = islice(client.jobs(*states, where=JobFilter(mine=mine), page_size=_MOST_JOBS), _MOST_JOBS)
            if found := {str(job.id): f"{job.state}: {job.name}" for job in jobs if str(job.id).startswith(typed)}:
                return found
        return {}

    return _live(ask)


def _named(ask: Callable[["UsersClient"], Iterable[str]]) -> Source:
    return _live(lambda client, _typed: dict.fromkeys(ask(client), ""))


_projects = _named(lambda client: client.server().projects)
_budgets = _named(lambda client: (branch.path for branch in client.budget_tree().branches))
_users = _named(lambda client: (user.name for user in client.all_users()))
_secrets = _named(lambda client: (secret.name for secret in client.secrets()))
_nodes = _live(lambda client, _typed: {node.name: str(node.state) for node in client.nodes()})
_gpu_types = _named(lambda client: (node.gpu_type for node in client.nodes() if node.gpu_type))
_levels = _named(lambda client: (*(name for node in client.nodes() for name in node.labels), NODE_LEVEL, ISLAND_LEVEL))
_tokens = _live(lambda client, _typed: {str(each.id): each.label for each in client.tokens() if not each.revoked_at})
_windows = _live(lambda client, _typed: {str(window.id): window.reason for window in client.maintenance()})
_requests = _live(lambda client, _typed: {str(each.id): each.summary for each in client.budget_requests()})
_changes = _live(lambda client, _typed: {str(each.id): each.reason for each in islice(client.budget_history(), 100)})
_mig_models = _listed_in("_model.geometry", "GEOMETRIES")
_formats = _choice("bf16", "fp8", "int8", "fp4", "int4")

# By a flag or argument, after as much of the command as it takes to tell it from others of that name.
SOURCES: Mapping[str, Source | FoundByShell] = {
    **dict.fromkeys(("ID", "--job", "queue --array"), _jobs()),
    **dict.fromkeys(("cancel ID", "wait ID", "protect ID", "--after", "--after-any"), _jobs(*_UNFINISHED)),
    **dict.fromkeys(("exec ID", "attach ID", "forward ID", "requeue ID"), _jobs(JobState.RUNNING)),
    **dict.fromkeys(("hold ID", "edit ID"), _jobs(*_WAITING)),
    "release ID": _jobs(JobState.HELD),
    **dict.fromkeys(("--project", "user --member", "user --no-member"), _projects),
    **dict.fromkeys(("BUDGET", "budget BUDGET SHARE", "--budget", "user --manager", "user --no-manager"), _budgets),
    **dict.fromkeys(("queue --project", "cancel --project"), _budgets),
    **dict.fromkeys(("--user", "user show NAME", "user set NAME", "user remove NAME"), _users),
    **dict.fromkeys(("budget --manager", "budget --no-manager", "budget --member", "budget --no-member"), _users),
    **dict.fromkeys(("node NAMES", "--node", "--exclude"), _nodes),
    **dict.fromkeys(("--pack", "--prefer-pack", "--spread", "--prefer-spread"), _levels),
    **dict.fromkeys(("--secret", "secret NAME"), _secrets),
    **dict.fromkeys(("budget grant ID", "budget decline ID"), _requests),
    "budget ID": _changes,
    "node maintenance ID": _windows,
    "token ID": _tokens,
    **dict.fromkeys(("run --gpu-type", "resubmit --gpu-type", "shell --gpu-type"), _gpu_types),
    "--state": _choice(*JobState),
    "--signal": _listed_in("_api.request", "STOP_SIGNALS"),
    "--notify": _listed_in("_api.notices", "OCCASIONS"),
    "--policy": _listed_in("_scheduler.policies", "POLICIES"),
    "ensemble --order": _listed_in("_ensemble.tree.policies", "ORDERS"),
    "ensemble --routing": _listed_in("_ensemble.tree.policies", "ROUTINGS"),
    "mig --planner": _listed_in("_mig.planners", "PLANNERS"),
    "mig --mix": _listed_in("_mig.workloads", "MIXES"),
    **dict.fromkeys(("mig --gpu", "mig --emulate"), _mig_models),
    "size --model": _listed_in("_sizing.models", "PRESETS"),
    "size --gpu": _catalogued("cards"),
    "size --switch": _catalogued("switches"),
    "size --attention": _choice("fused", "plain"),
    "size --sharding": _listed_in("_sizing.training", "Sharding"),
    "size --recompute": _listed_in("_sizing.training", "Recompute"),
    "size --bus-kind": _listed_in("_sizing.machines", "BusKind"),
    "size --network-kind": _listed_in("_sizing.machines", "NetworkKind"),
    **dict.fromkeys(("size --weights", "size --cache"), _formats),
    "import --running": _choice("keep", "skip"),
    "import --project-from": _choice("account", "user", "group", "partition", "qos"),
    "import --time-unit": _choice("ms", "s", "m", "h", "d"),
    **dict.fromkeys(("--checkpoint-file", "--journal", "secret --file"), FoundByShell.FILES),
}
