import gc
import signal
import sys
from contextlib import closing

import pytest

from rota._cli import main
from tests.support.control import Control
from tests.support.live import CLUSTER, Live
from tests.support.nvml import StandIn
from tests.support.postgres import PostgresServer
from tests.support.runs import Runs


def pytest_configure():
    gc.set_threshold(50_000)  # collecting tests makes millions of objects, and no garbage
    sys.dont_write_bytecode = False  # or each worker would rewrite every test's assertions on every run


def pytest_collection_finish():
    gc.freeze()
    sys.dont_write_bytecode = bool(sys.flags.dont_write_bytecode)


@pytest.fixture(scope="session", autouse=True)
def _apart_from_any_real_server(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        for name in ("ROTA_URL", "ROTA_TOKEN", "ROTA_PROJECT"):
            patch.delenv(name, raising=False)
        nowhere = tmp_path_factory.mktemp("nowhere")
        patch.setenv("ROTA_HOME", str(nowhere / "home"))
        patch.setenv("ROTA_SYSTEM_DIR", str(nowhere / "etc-rota"))
        yield


@pytest.fixture(scope="session", autouse=True)
def _as_if_in_the_foreground():
    """A suite started with `&` or nohup ignores these, and so would every command that a test then signals."""
    for number, handler in ((signal.SIGINT, signal.default_int_handler), (signal.SIGHUP, signal.SIG_DFL)):
        if signal.getsignal(number) == signal.SIG_IGN:
            signal.signal(number, handler)


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    """The stand-in for NVIDIA's library, built once."""
    return StandIn(tmp_path_factory.mktemp("nvml"))


@pytest.fixture
def control(tmp_path):
    """A started controller for one node of 8 GPUs, shared equally by projects a and b."""
    control = Control(tmp_path)
    with closing(control.store):
        control.start()
        yield control


@pytest.fixture
def runs(tmp_path):
    """A started executor, for real processes on emulated nodes."""
    with Runs(tmp_path) as runs:
        yield runs


@pytest.fixture
def run_here(monkeypatch, capsys):
    """Runs a `rota` command in this process, and gives its exit status, output and errors."""

    def run_here(*words):
        monkeypatch.setattr(sys, "argv", ["rota", *map(str, words)])
        monkeypatch.setitem(sys.modules, "httpx._main", None)
        with pytest.raises(SystemExit) as stopped:
            main()
        return stopped.value.code or 0, *capsys.readouterr()

    return run_here


@pytest.fixture
def live(tmp_path):
    """The `rota` command, with no server yet."""
    with Live(tmp_path) as live:
        yield live


@pytest.fixture(scope="session")
def _lab(tmp_path_factory):
    with Live(tmp_path_factory.mktemp("lab")) as lab:
        lab.up()
        yield lab


@pytest.fixture
def lab(_lab):
    """The `rota` command and an idle emulated cluster. Its server and its history are shared between tests."""
    yield _lab
    _lab.clear_queue()


@pytest.fixture(scope="module")
def site_cluster():
    """A file of tests overrides this to give its `site` another cluster."""
    return CLUSTER


@pytest.fixture(scope="module")
def _site(site_cluster, tmp_path_factory):
    with Live(tmp_path_factory.mktemp("site")) as site:
        site.up(site_cluster)
        yield site


@pytest.fixture
def site(_site):
    """Like `lab`, but only the tests of one file share it, so they may change its settings and users."""
    yield _site
    _site.clear_queue()


@pytest.fixture(scope="session")
def postgres():
    """A real PostgreSQL, shared between tests. `new_database()` gives the URL of an empty database."""
    with PostgresServer() as server:
        yield server
