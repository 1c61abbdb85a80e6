"""What carries out a server's decisions: this machine, or many over Ray."""

from functools import partial

from rota._api.engine import Engine
from rota._api.startup import Settings
from rota._care.base import Caretaker
from rota._care.local import LocalCaretaker
from rota._cluster.links import Links, NodeUnreachableError
from rota._errors import InputError
from rota._executors.base import Executor
from rota._executors.local import LocalExecutor
from rota._hardware import discover
from rota._home import Home
from rota._ray import engine
from rota._server.config.setup import Setup, emulated_setup, many_machines_setup, real_setup
from rota._store.archives import read_for_job
from rota._store.store import Store


def setup_for(settings: Settings) -> Setup:
    if settings.many_machines:
        return many_machines_setup(settings)
    return emulated_setup(settings) if settings.emulated else real_setup(settings, discover())


def engine_for(
    setup: Setup, home: Home, store: Store, asked: Engine | None, connected: Links | None = None
) -> tuple[Executor, Caretaker]:
    """On many machines this starts Ray's head, if that is the server's own and is not running.

    A standby has `connected` beforehand, as that takes too long for a takeover.
    """
    archives = partial(read_for_job, store)
    if not setup.many_machines:
        if asked:
            raise InputError("A cluster of many machines needs its budgets: add --config FILE.")
        engine.forget(home)
        gpu_ids = setup.gpu_ids[: setup.cluster.gpus]
        caretaker = LocalCaretaker(setup.cluster, home.repairs, setup.working_folder, gpu_ids)
        return LocalExecutor(home.runs, gpu_ids=setup.gpu_ids, emulated=setup.emulated, archives=archives), caretaker
    # Here, so that a personal server starts no slower for them.
    from rota._care.remote import RemoteCaretaker
    from rota._cluster.executor import ClusterExecutor
    from rota._ray.links import RayLinks
    from rota._server.control.seats import seats_of

    links = connected or RayLinks(engine.prepare(home, asked))
    executor = ClusterExecutor(
        links, term=store.term, locate=partial(seats_of, store), folder=setup.working_folder, archives=archives
    )
    return executor, RemoteCaretaker(
        setup.cluster, home.repairs, setup.working_folder, executor.call, NodeUnreachableError
    )
