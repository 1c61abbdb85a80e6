"""Which of Ray's nodes are Rota's, and under what names."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from rota._cluster.links import AgentSettings
from rota._ray import labels
from rota._ray.plans import Role


@dataclass(frozen=True, slots=True)
class Roster:
    nodes: dict[str, AgentSettings]  # by Ray's id
    complaints: set[str]


def roster_of(records: Mapping[str, Any]) -> Roster:
    """`records` has Ray's living nodes by id. Of two with one name the first to join keeps it."""
    nodes: dict[str, AgentSettings] = {}
    complaints = set()
    id_by_name: dict[str, str] = {}
    for node_id, record in sorted(records.items(), key=lambda item: item[1].start_time_ms):
        if not _runs_jobs(record):
            continue
        try:
            settings = _settings_of(record)
        except ValueError as error:
            complaints.add(f"The Ray node at {record.node_manager_address} is left out: {error}.")
            continue
        if earlier := id_by_name.get(settings.name):
            identity = record.labels.get(labels.IDENTITY)
            if not identity or identity != records[earlier].labels.get(labels.IDENTITY):
                complaints.add(
                    f"The Ray node at {settings.address} is left out: the one at {nodes[earlier].address} is also "
                    f"named {settings.name}. Give it another name with the label {labels.NAME}."
                )
                continue
            del nodes[earlier]  # it has joined again, and Ray has yet to notice that its last raylet is gone
        id_by_name[settings.name] = node_id
        nodes[node_id] = settings
    return Roster(nodes, complaints)


def _runs_jobs(record: Any) -> bool:
    if role := record.labels.get(labels.ROLE):
        return bool(role == Role.NODE)
    # By Ray's custom, a node that offers nothing is meant for no work.
    return bool(record.resources_total.get("CPU") or record.resources_total.get("GPU"))


def _settings_of(record: Any) -> AgentSettings:
    given = dict(record.labels)
    name = given.get(labels.NAME) or record.node_manager_hostname.partition(".")[0]
    if not labels.WORD.fullmatch(name):
        raise ValueError(f"{name!r} cannot be a node's name; give it one with the label {labels.NAME}")
    emulated = given.get(labels.EMULATED_GPUS)
    if emulated is not None and not emulated.isdecimal():
        raise ValueError(f"its label {labels.EMULATED_GPUS} is not a number")
    return AgentSettings(
        name=name,
        home="",  # for the node to choose
        address=record.node_manager_address,
        labels=labels.from_ray(given),
        emulated_gpus=None if emulated is None else int(emulated),
        gpu_type=given.get(labels.ACCELERATOR_TYPE, ""),
    )
