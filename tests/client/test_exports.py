import subprocess
import sys

import pytest

import rota


def test_the_public_names_are_exactly_these():
    """Whatever is listed here is promised for ever."""
    assert rota.__all__ == [
        "AuthError",
        "BudgetEdit",
        "BudgetProposal",
        "Client",
        "InputError",
        "Job",
        "JobFilter",
        "JobRequest",
        "JobState",
        "LimitError",
        "NotFoundError",
        "RoleRequest",
        "RotaError",
        "UnreachableError",
    ]
    assert [getattr(rota, name).__name__ for name in rota.__all__] == rota.__all__


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError):
        rota.Scheduler  # noqa: B018


def test_importing_the_package_loads_nothing_else():
    script = "import sys; before = set(sys.modules); import rota; print(*set(sys.modules) - before)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).split() == ["rota"]


def test_the_public_names_for_ensembles_are_exactly_these():
    from rota import ensemble

    names = ["Branch", "DependencyError", "Executor", "Routing", "Stopped", "Submitter", "TaskError", "TaskInfo"]
    assert ensemble.__all__ == names
    assert [name for name in dir(ensemble) if not name.startswith("_")] == names


def test_the_public_names_for_mig_are_exactly_these():
    from rota import mig

    assert mig.__all__ == dir(mig) == ["Geometry", "Plan", "Step", "environment", "generate", "plan", "read_card"]
