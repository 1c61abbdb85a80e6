import pytest

from rota._ensemble.work.board import WorkerSetup
from tests.support.pools import Driver


@pytest.fixture
def driver(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    driver = Driver(WorkerSetup.here(tmp_path / "output"))
    yield driver
    driver.pool.close()
