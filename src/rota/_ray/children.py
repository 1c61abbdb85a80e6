"""A child process that imports Ray, on behalf of one that must outlive whatever Ray does."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, NoReturn

from rota._plain import from_plain, to_plain
from rota._ray.plans import Plan
from rota._ray.processes import living_in_session
from rota._supervisor.system.reaping import die_with_parent


class Child:
    """It dies with the thread that made it. It leads a session, which holds all that Ray starts and no job."""

    def __init__(self, module: str, plan: Plan) -> None:
        """Raises OSError if no process can be started."""
        ours, theirs = socket.socketpair()
        with ours, theirs:
            self._process = subprocess.Popen(
                [sys.executable, "-m", module, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=sys.stderr,
                cwd="/",
                env=plan.environment(),
                pass_fds=[theirs.fileno()],
                start_new_session=True,
            )
            self.pipe = Connection(ours.detach())
        with suppress(OSError):  # it has died, as reading will show
            self.pipe.send(to_plain(plan))

    def receive(self) -> Any:
        """None once it has ended."""
        try:
            return self.pipe.recv()
        except (EOFError, OSError):
            return None

    def interrupt(self) -> None:
        """May be called from any thread, until `end`."""
        if self._process.returncode is None:
            os.kill(self._process.pid, signal.SIGKILL)

    def end(self) -> None:
        # Until the child is reaped, no other session can have its id.
        while members := living_in_session(self._process.pid):
            for pid in members:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            time.sleep(0.01)
        self._process.wait()


class Parent:
    """The child's side."""

    def __init__(self) -> None:
        die_with_parent()
        os.set_inheritable(descriptor := int(sys.argv[1]), False)
        self.pipe = Connection(descriptor)
        self.plan = from_plain(Plan, self.pipe.recv())
        self._turn = threading.Lock()
        if self.pipe.poll():  # a parent says no more until it is spoken to, so it has died already
            os._exit(1)

    def tell(self, *message: Any) -> None:
        with self._turn, suppress(OSError):
            self.pipe.send(message)

    def leave(self, *message: Any) -> NoReturn:
        """Without Ray's own tidying, which waits for a head that may be gone."""
        self.tell(*message)
        os._exit(0)
