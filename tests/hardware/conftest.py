import pytest

from tests.support.nvml import StandIn


@pytest.fixture(scope="session")
def nvml(tmp_path_factory):
    return StandIn(tmp_path_factory.mktemp("nvml"))
