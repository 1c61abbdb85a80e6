"""The root's Ray driver. It owns the actors, so Ray ends them if it dies, and it ends them if the root does.

It hears where the head is, and answers with the nodes or a refusal. Then it hears ("start", manager, node, spec,
variables) and mail, and tells of mail and ("loss", what).
"""

import asyncio
import itertools
import os
import shutil
import socket
import sys
import threading
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

import ray
from ray._private.worker import global_worker
from ray.exceptions import ActorAlreadyExistsError, RayError

from rota._ensemble.remote import cluster
from rota._ensemble.remote.actor import ManagerActor
from rota._ensemble.remote.courier import Courier, answer_of
from rota._ensemble.remote.wire import MAIL, SocketMail, encoded, next_frame
from rota._ensemble.site import ManagerDied, NodeLost
from rota._ensemble.tree.shape import ROOT
from rota._errors import InputError

_ASK_SECONDS = 10.0
_END_SECONDS = 15.0
_LOOK_SECONDS = 0.1


class _Driver:
    def __init__(self, writer: asyncio.StreamWriter, id_by_node: Mapping[str, str]) -> None:
        self._writer, self._id_by_node = writer, id_by_node
        self._actor_class: Any = ray.remote(ManagerActor)
        self._courier = Courier(ROOT, 0, self._find)
        self._lives = itertools.count(1)
        self._actors: dict[str, Any] = {}
        self._keepers: dict[str, asyncio.Task[None]] = {}
        self._lost: set[str] = set()

    async def serve(self, reader: asyncio.StreamReader) -> None:
        while frame := await next_frame(reader):
            if frame[0] == MAIL:
                self._courier.send(*frame[1:])
            else:
                self._start(*frame[1:])
        for keeper in self._keepers.values():
            keeper.cancel()
        endings = asyncio.gather(*(actor.end.remote() for actor in self._actors.values()), return_exceptions=True)
        with suppress(TimeoutError):
            await asyncio.wait_for(endings, _END_SECONDS)

    def _start(self, name: str, node: str, *outfit: Any) -> None:
        if earlier := self._keepers.get(name):
            earlier.cancel()
        self._keepers[name] = asyncio.create_task(self._keep(name, node, *outfit))

    async def _keep(self, name: str, node: str, *outfit: Any) -> None:
        """One life of a manager. A call to it is always under way, which brings its mail or the news of its death."""
        received, cause = 0, ""
        try:
            actor = await self._create(name, node, *outfit)
            while not cause:
                messages, cause = await answer_of(actor.collect, received)
                received += len(messages)
                self._writer.write(b"".join(encoded(MAIL, name, message) for message in messages))
        except Exception as error:
            cause = (str(error).strip().splitlines() or [type(error).__name__])[-1]
            cause = cause.partition(" Worker exit detail")[0]  # Ray goes on to guess at causes
        await self._kill(name)
        if await asyncio.to_thread(_is_alive, self._id_by_node[node]):
            self._writer.write(encoded("loss", ManagerDied(name, cause)))
        elif node not in self._lost:
            self._lost.add(node)
            self._writer.write(encoded("loss", NodeLost(node)))

    async def _create(self, name: str, node: str, *outfit: Any) -> Any:
        await self._kill(name)
        placed = self._actor_class.options(
            name=name, enable_task_events=False, **cluster.on_node(self._id_by_node[node])
        )
        while name not in self._actors:
            try:
                self._actors[name] = await asyncio.to_thread(placed.remote, name, next(self._lives), *outfit)
            except ActorAlreadyExistsError:  # Ray frees a name a moment after its actor's death
                await asyncio.sleep(_LOOK_SECONDS)
        return self._actors[name]

    async def _kill(self, name: str) -> None:
        if actor := self._actors.pop(name, None):
            with suppress(RayError, TimeoutError):
                await asyncio.to_thread(ray.kill, actor)

    async def _find(self, name: str) -> Any:
        return self._actors.get(name)


def _is_alive(node_id: str) -> bool:
    try:
        control = global_worker.gcs_client  # type: ignore[attr-defined]
        return bool(control.check_alive([ray.NodeID.from_hex(node_id)], timeout=_ASK_SECONDS)[0])
    except (RayError, TimeoutError):
        return True  # the next manager to be started there will show


async def _serve(link: socket.socket, id_by_node: Mapping[str, str], folder: Path) -> NoReturn:
    reader, writer = await asyncio.open_connection(sock=link)
    await _Driver(writer, id_by_node).serve(reader)
    _leave(folder)


def _hang_up_after(root: int, link: socket.socket, folder: Path) -> None:
    """A process that the user has forked may hold the root's end of the link, and connecting does not read it."""
    while os.getppid() == root:
        time.sleep(_LOOK_SECONDS * 5)
    with suppress(OSError):
        link.shutdown(socket.SHUT_RD)
    time.sleep(_END_SECONDS)
    _leave(folder)


def _leave(folder: Path) -> NoReturn:
    """Without Ray's own tidying, which waits for a head that may be gone."""
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(0)


def main() -> None:
    os.set_inheritable(descriptor := int(sys.argv[1]), False)
    link, folder = socket.socket(fileno=descriptor), Path.cwd()
    root = SocketMail(link)
    try:
        host, port, workers, root_pid = root.first_frame()
        threading.Thread(target=_hang_up_after, args=(root_pid, link, folder), daemon=True).start()
        cluster.connect(host, port, folder / "ray")
        nodes = cluster.survey(workers)
    except (InputError, EOFError) as error:
        root.put(str(error))
        _leave(folder)
    root.put(list(nodes.values()))
    asyncio.run(_serve(link, {node.name: node_id for node_id, node in nodes.items()}, folder))


if __name__ == "__main__":
    main()
