"""How two clusters differ, in plain words. Commands may hold secrets, so they are named and never quoted."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import astuple, fields
from typing import Any

from rota._api.config import Difference
from rota._files.host_ranges import compress_hosts
from rota._files.sections.containers import containers_to_dict
from rota._files.settings import settings_to_dict, write_lifetime
from rota._model.cluster import BudgetSpec, ClusterSpec, NodeSpec
from rota._model.monitoring import MonitoringSettings
from rota._model.notices import NoticeSettings
from rota._model.retention import RetentionSettings
from rota._model.settings import Duration, Fraction, Lifetime, Period
from rota._model.units import counted, format_memory, write_duration

_COMMANDS = ("before", "after", "fence", "command", "options")


def differences(old: ClusterSpec, new: ClusterSpec) -> list[Difference]:
    by_part = {
        "name": _value("The cluster's name", old.name, new.name),
        "topology": _value("The list of levels", ", ".join(old.topology), ", ".join(new.topology)),
        "nodes": _nodes(old.nodes, new.nodes),
        "budgets": _budgets(old, new),
        "gpu_weights": _numbers("The weight of {}", old.gpu_weights, new.gpu_weights),
        "policy": _settings(old.policy, new.policy),
        "health": [
            *_settings(old.health, new.health),
            *_checks(old.scripts.checks, new.scripts.checks),
            *_command("repair", old.scripts.repair, new.scripts.repair),
            *_command("notify", old.scripts.notify, new.scripts.notify),
        ],
        "jobs": _settings(old.jobs, new.jobs),
        "containers": _settings(old.containers, new.containers),
        "faults": _settings(old.faults, new.faults),
        "notices": _notices(old.notices, new.notices),
        "monitoring": _monitoring(old.monitoring, new.monitoring),
        "limits": _settings(old.limits, new.limits),
        "retention": _retention(old.retention, new.retention),
    }
    return [Difference(part, text) for part, texts in by_part.items() for text in texts]


def _value(subject: str, old: str, new: str) -> Iterator[str]:
    if old != new:
        yield f"{subject} goes from {old or 'none'} to {new or 'none'}."


def _numbers(subject: str, old: Mapping[str, float], new: Mapping[str, float]) -> Iterator[str]:
    for name in {**old, **new}:
        yield from _value(subject.format(name), f"{old.get(name, 1):.15g}", f"{new.get(name, 1):.15g}")


def _command(name: str, old: Sequence[str], new: Sequence[str]) -> Iterator[str]:
    if old != new:
        yield f"{name} is {'changed' if old and new else 'added' if new else 'removed'}."


def _checks(old: Mapping[str, Sequence[str]], new: Mapping[str, Sequence[str]]) -> Iterator[str]:
    for name in {**old, **new}:
        yield from _command(f"The check {name}", old.get(name, ()), new.get(name, ()))


def _settings(old: Any, new: Any) -> Iterator[str]:
    for field in fields(old):
        if field.name in _COMMANDS or not field.repr:
            yield from _command(field.name, getattr(old, field.name), getattr(new, field.name))
        else:
            yield from _value(field.name, *(_written(each, field.name, field.type) for each in (old, new)))


def _notices(old: NoticeSettings, new: NoticeSettings) -> Iterator[str]:
    yield from _value("interval", *(str(write_duration(each.interval)) for each in (old, new)))
    for channel, before, after in (("email", old.email, new.email), ("chat", old.chat, new.chat)):
        if before and after:
            changed = [each.name for each in fields(before) if getattr(before, each.name) != getattr(after, each.name)]
            yield from (f"{channel}.{name} is changed." for name in changed)
        elif before or after:
            yield f"{channel} is {'added' if after else 'removed'}."


def _monitoring(old: MonitoringSettings, new: MonitoringSettings) -> Iterator[str]:
    before, after = settings_to_dict(old), settings_to_dict(new)
    for name in before:
        written = (_percent(each) if isinstance(each, float) else each for each in (before[name], after[name]))
        yield from _value(name, *written)


def _retention(old: RetentionSettings, new: RetentionSettings) -> Iterator[str]:
    yield from _settings(old, new)
    if any(after < before for before, after in zip(astuple(old), astuple(new), strict=True)):
        yield "What is older than that will be deleted for good."


def _written(settings: Any, name: str, kind: object) -> str:
    value = getattr(settings, name)
    if name == "mounts":
        return ", ".join(containers_to_dict(settings).get(name, ()))
    if isinstance(value, bool):
        return str(value).lower()
    if kind == Lifetime:
        return write_lifetime(value)
    if kind in (Duration, Period) or name.endswith("_timeout"):
        return str(write_duration(value))
    return f"{100 * value:.10g}%" if kind == Fraction else str(value)


def _nodes(old: Sequence[NodeSpec], new: Sequence[NodeSpec]) -> Iterator[str]:
    before, after = ({node.name: node for node in nodes} for nodes in (old, new))
    names_by_change: dict[str, list[str]] = {}
    for name in {**before, **after}:
        if change := _node_change(before.get(name), after.get(name)):
            names_by_change.setdefault(change, []).append(name)
    for change, names in names_by_change.items():
        yield f"{','.join(compress_hosts(names))}: {change}."


def _node_change(old: NodeSpec | None, new: NodeSpec | None) -> str:
    if new is None:
        return "removed"
    if old is None:
        kind, split = f" of type {new.gpu_type}" * bool(new.gpu_type), f", {len(new.mig)} in MIG mode" * bool(new.mig)
        return f"added, with {counted(new.gpus, 'GPU')}{kind}{split}"
    before, after = _traits(old), _traits(new)
    changed = (trait for trait in {**before, **after} if before.get(trait) != after.get(trait))
    return "; ".join(f"{each} from {before.get(each) or 'none'} to {after.get(each) or 'none'}" for each in changed)


def _traits(node: NodeSpec) -> dict[str, str]:
    return {
        "GPUs": str(node.gpus),
        "GPU type": node.gpu_type,
        "MIG GPUs": ",".join(map(str, node.mig)),
        "MIG geometry": node.geometry.name if node.geometry else "",
        "CPUs": str(node.cpus or "uncounted"),
        "memory": format_memory(node.memory) if node.memory else "uncounted",
        "islands": " ".join(str(list(island)) for island in node.islands),
        **{f"label {name}": value for name, value in node.labels.items()},
    }


def _budgets(old: ClusterSpec, new: ClusterSpec) -> Iterator[str]:
    """A budget's part of the cluster moves with its siblings' shares too, which is easy to overlook."""
    before, after = ({path: (spec, part) for path, spec, part in each.walk_budgets()} for each in (old, new))
    for path in {**after, **before}:
        if path not in after:
            yield f"{path} is removed."
        elif path not in before:
            yield f"{path} is added, with {_percent(after[path][1])} of the cluster."
        else:
            yield from _budget(path, *before[path], *after[path])


def _budget(path: str, old: BudgetSpec, old_part: float, new: BudgetSpec, new_part: float) -> Iterator[str]:
    share = f", as its share goes from {old.share:.15g} to {new.share:.15g}" * (old.share != new.share)
    if _percent(old_part) != _percent(new_part):
        yield f"{path} goes from {_percent(old_part)} to {_percent(new_part)} of the cluster{share}."
    elif share:
        yield f"{path} keeps {_percent(new_part)} of the cluster{share}."
    if bool(old.children) != bool(new.children):
        yield f"{path} {'is no longer a project, as it has children' if new.children else 'becomes a project'}."
    for text in _numbers("the share of {}", old.user_shares, new.user_shares):
        yield f"In {path}, {text}"


def _percent(part: float) -> str:
    return f"{100 * part:.3g}%"
