import pytest

from tests.support.traces import simulated, write_scenario


@pytest.fixture
def simulate(tmp_path):
    """Simulates some jobs and faults, with the arguments of write_scenario."""

    def simulate(*jobs, faults=(), policy="rota", overrides=(), **options):
        return simulated(write_scenario(tmp_path, jobs, faults, **options), *overrides, policy=policy)

    return simulate
