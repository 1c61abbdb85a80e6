"""The caretaker for many machines. Checks run on each node; repairs and notices run here, as a node may reboot."""

import threading
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError, Future
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from rota._care.checks import Checker, Checkup
from rota._care.local import LocalCaretaker
from rota._errors import RotaError
from rota._health.messages import Check, Checked
from rota._health.records import AGENT, Finding
from rota._model.cluster import ClusterSpec
from rota._plain import from_plain, to_plain

_CHECK, _LET_GO = "check", "let_go"
_RETRY_SECONDS = 1.0
_LET_GO_SECONDS = 10.0
_SLACK = 10.0  # seconds for a call, beyond what its checks may take


class Call(Protocol):
    def __call__(self, node: str, method: str, *arguments: Any, timeout: float) -> Future[Any]: ...


class RemoteCaretaker(LocalCaretaker):
    """`call` reaches a node's `NodeChecks`, and fails with `unreachable` if it gets no answer."""

    def __init__(
        self, cluster: ClusterSpec, folder: Path, working_folder: Path, call: Call, unreachable: type[RotaError]
    ) -> None:
        super().__init__(cluster, folder, working_folder)
        self._call = call
        self._unreachable = unreachable

    def _begin_check(self, check: Check, abandoned: threading.Event) -> None:
        if not abandoned.is_set():
            checkup = self._checkup(check.node)
            timeout = checkup.timeout * (len(checkup.scripts) + 1) + _SLACK
            answer = self._call(check.node, _CHECK, to_plain(checkup), timeout=timeout)
            answer.add_done_callback(lambda _: self._conclude(check, abandoned, answer))

    def _conclude(self, check: Check, abandoned: threading.Event, answer: Future[Any]) -> None:
        """No answer is neither a pass nor a failure. It is asked again, until the node is taken for silent."""
        try:
            plain = answer.result()
        except (self._unreachable, CancelledError):
            plain = None
        except RotaError as error:
            plain = to_plain([Finding(AGENT, f"Its checks could not be run: {error}")])
        if abandoned.is_set():
            return
        if plain is None:
            again = threading.Timer(_RETRY_SECONDS, self._begin_check, (check, abandoned))
            again.daemon = True
            again.start()
        else:
            self._on_answer(Checked(check.node, check.at, from_plain(tuple[Finding, ...], plain)))

    def _let_go(self, node: str) -> None:
        with suppress(RotaError, CancelledError):  # a repair must go ahead even if the node does not answer
            self._call(node, _LET_GO, timeout=_LET_GO_SECONDS).result()


class NodeChecks:
    """The part of a node's agent that runs its checks."""

    def __init__(self, home: str) -> None:
        self._home = home
        self._checker = Checker()
        self._abandoned = threading.Event()  # that of the latest check
        self._turn = threading.Lock()

    def methods(self) -> Mapping[str, Callable[..., Any]]:
        return {_CHECK: self._check, _LET_GO: self.close}

    def close(self) -> None:
        self._abandoned.set()
        self._checker.let_go()

    def _check(self, plain: Mapping[str, Any]) -> Any:
        """None if it was cut short. A call that is repeated waits for the one before, and may find it stuck."""
        checkup = from_plain(Checkup, plain)
        self._abandoned.set()
        self._abandoned = abandoned = threading.Event()
        with self._turn:
            folder = checkup.folder if Path(checkup.folder).is_dir() else self._home
            findings = self._checker.check(replace(checkup, folder=folder), abandoned)
        return None if abandoned.is_set() else to_plain(findings)
