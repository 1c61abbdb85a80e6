import pytest

from tests.support.runs import Runs


@pytest.fixture
def runs(tmp_path):
    with Runs(tmp_path) as runs:
        yield runs
