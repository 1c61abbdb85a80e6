"""A quick, seeded part of benchmarks/api_fuzzing.py."""

import pytest

from tests.support.api_fuzzing import fuzzing


@pytest.fixture(scope="module")
def api(tmp_path_factory):
    with fuzzing(tmp_path_factory.mktemp("fuzzing")) as api:
        yield api


def test_awkward_values_cause_no_server_error(api):
    assert api.try_awkward_values("user", seed=1, share=0.03) == []


def test_schemathesis_finds_no_server_error_and_no_answer_that_is_not_as_described(api):
    done = api.run_schemathesis("operator", seed=1, examples=3, phases="fuzzing", mode="positive")
    assert done.returncode == 0, done.stdout + done.stderr
    assert len(api.never_accepted()) < len(api.operations) / 5
