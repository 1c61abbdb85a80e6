"""The server's Ray driver, in a process of its own because Ray ends a driver whose head is gone.

It hears (call, node, method, arguments), and tells its parent:
("linked", node), ("unlinked", node), ("answer", call, result), ("error", call, message), ("lost", call, why),
("complaint", sentence), ("surveyed",) once the first nodes have been tried, and ("refused" or "ended", why).
"""

import logging
import os
import threading
import time
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import ray
from ray._private.state import state as cluster_state
from ray._private.worker import global_worker
from ray.exceptions import RayActorError, RaySystemError
from ray.util.scheduling_strategies import NodeAffinitySchedulingStrategy

import rota
from rota._cluster.links import AgentSettings
from rota._disk import open_private
from rota._errors import InputError, RotaError
from rota._plain import to_plain
from rota._ray import member
from rota._ray.actor import NodeActor
from rota._ray.children import Parent
from rota._ray.plans import Role
from rota._ray.processes import living_nodes
from rota._ray.roster import roster_of

_NAMESPACE = "rota"
_LOOK_SECONDS = 0.5
_ASK_SECONDS = 2.0
_STAY_SECONDS = 60.0
_RETRY_SECONDS = (0.1, 1.0, 3.0, 10.0)
_SURVEY_SECONDS = 10.0


class _Link:
    """Keeps an actor on one Ray node, from a thread of its own."""

    def __init__(self, driver: "_Driver", node_id: str, settings: AgentSettings) -> None:
        self._driver, self._node_id, self._settings = driver, node_id, settings
        self.name = settings.name
        self.actor: Any = None  # while linked
        self.tried = threading.Event()
        self._dropped = threading.Event()
        self._turn = threading.Lock()
        self._may_replace = True  # once only, as the node itself may have another version installed

    def start(self) -> None:
        threading.Thread(target=self._keep, daemon=True).start()

    def drop(self) -> None:
        self._dropped.set()
        self._become(None)

    def _become(self, actor: Any) -> None:
        with self._turn:
            if actor is not None and not self._dropped.is_set():
                self.actor = actor
                self._driver.parent.tell("linked", self.name)
            elif self.actor is not None:
                self.actor = None
                self._driver.parent.tell("unlinked", self.name)
        self.tried.set()

    def _keep(self) -> None:
        failures = 0
        while not self._dropped.is_set():
            try:
                self._become(actor := self._open())
                failures = 0
                while not self._dropped.is_set():
                    ray.get(actor.stay.remote(_STAY_SECONDS))
            except Exception as error:
                self._become(None)
                # Ray's own errors mostly mean that the node is going, and it is dropped before they add up.
                if (isinstance(error, RotaError) or failures >= len(_RETRY_SECONDS)) and not self._dropped.is_set():
                    self._driver.complain(f"The agent on {self.name} does not start: {_last_line(error)}")
                self._dropped.wait(_RETRY_SECONDS[min(failures, len(_RETRY_SECONDS) - 1)])
                failures += 1

    def _open(self) -> Any:
        actor = self._driver.actor_class.options(
            name=f"node-{self._node_id}",
            lifetime="detached",
            get_if_exists=True,
            num_cpus=0,
            scheduling_strategy=NodeAffinitySchedulingStrategy(self._node_id, soft=False),
        ).remote()
        version = ray.get(actor.version.remote())
        if version != rota.__version__ and self._may_replace:
            self._may_replace = False
            ray.kill(actor)
            return self._open()
        opened, message = ray.get(actor.open.remote(to_plain(self._settings)))
        if not opened:
            raise RotaError(message)
        return actor


class _Driver:
    def __init__(self, parent: Parent) -> None:
        self.parent = parent
        self.actor_class: Any = ray.remote(NodeActor)
        self._link_by_id: dict[str, _Link] = {}
        self._link_by_name: dict[str, _Link] = {}
        self._complaints: set[str] = set()

    def complain(self, sentence: str) -> None:
        if sentence not in self._complaints:
            self._complaints.add(sentence)
            self.parent.tell("complaint", sentence)

    def survey(self) -> None:
        roster = roster_of(living_nodes(global_worker.gcs_client, _ASK_SECONDS))  # type: ignore[attr-defined]
        for sentence in roster.complaints:
            self.complain(sentence)
        for node_id in self._link_by_id.keys() - roster.nodes.keys():
            link = self._link_by_id.pop(node_id)
            del self._link_by_name[link.name]
            link.drop()
        for node_id in roster.nodes.keys() - self._link_by_id.keys():
            link = _Link(self, node_id, roster.nodes[node_id])
            self._link_by_id[node_id] = self._link_by_name[link.name] = link
            link.start()

    def wait_for_first_tries(self) -> None:
        deadline = time.monotonic() + _SURVEY_SECONDS
        for link in self._link_by_id.values():
            link.tried.wait(max(0, deadline - time.monotonic()))

    def carry_calls(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                self._call(*self.parent.pipe.recv())
        self.parent.leave("ended", "the server has gone")

    def _call(self, call: int, node: str, method: str, arguments: tuple[Any, ...]) -> None:
        link = self._link_by_name.get(node)
        if (actor := link.actor if link else None) is None:
            self.parent.tell("lost", call, "it is not connected")
            return
        try:
            reference = actor.handle.remote(method, arguments)
            reference.future().add_done_callback(partial(self._answer, call, node, reference))
        except Exception as error:
            self.parent.tell("lost", call, _last_line(error))

    def _answer(self, call: int, node: str, _kept_until_now: Any, future: Future[Any]) -> None:
        try:
            succeeded, result = future.result()
            self.parent.tell("answer" if succeeded else "error", call, result)
        except Exception as error:
            if isinstance(error, RaySystemError):  # or the node would merely seem to be silent
                self.complain(f"The answers of {node} cannot be read: {_last_line(error)}")
            self.parent.tell(
                "lost", call, "its actor is gone" if isinstance(error, RayActorError) else _last_line(error)
            )


def main() -> None:
    parent = Parent()
    plan = parent.plan
    _keep_output_from_the_servers_log(Path(plan.folder) / "driver.log")
    try:
        own_node = member.join(plan) if plan.role is Role.SERVER else None
        ray.init(
            plan.head,
            namespace=_NAMESPACE,
            log_to_driver=False,
            logging_level=logging.ERROR,
            _temp_dir=str(plan.ray_folder),  # picks the node on this machine through which to work
        )
        _check_suitable(plan.head)
    except InputError as error:
        parent.leave("refused", str(error))
    except Exception as error:
        parent.leave("ended", _last_line(error))
    driver = _Driver(parent)
    threading.Thread(target=driver.carry_calls, daemon=True).start()
    surveyed = False
    while not (why := own_node and member.why_useless(own_node)):
        try:
            driver.survey()
        except Exception as error:
            if not member.is_silence(error):
                parent.leave("ended", "the head has been restarted")
        if not surveyed:
            driver.wait_for_first_tries()
            parent.tell("surveyed")
            surveyed = True
        time.sleep(_LOOK_SECONDS)
    parent.leave("ended", why)


def _keep_output_from_the_servers_log(path: Path) -> None:
    """Ray prints pages for each node that it loses."""
    with suppress(FileNotFoundError):
        path.replace(path.with_suffix(".previous.log"))
    with open(path, "ab", opener=open_private) as log:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)


def _check_suitable(head: str) -> None:
    if cluster_state.get_system_config().get(member.ADOPTS_ORPHANS):  # type: ignore[no-untyped-call]
        raise InputError(
            f"The Ray cluster at {head} has {member.ADOPTS_ORPHANS} on, so it would kill a node's jobs with its actor."
        )


def _last_line(error: Exception) -> str:
    return (str(error).strip().splitlines() or [type(error).__name__])[-1]


if __name__ == "__main__":
    main()
