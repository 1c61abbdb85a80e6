"""Rota: a GPU cluster scheduler built on budgets of GPU time.

    import rota

    with rota.Client() as client:
        job = client.submit(rota.JobRequest(["python", "train.py"], gpus=8))
        print(client.wait(job.id).state)

Training code wants `rota.job` instead.
"""

# Every job's supervisor imports this package, so nothing is loaded until it is used, not even `typing`.
TYPE_CHECKING = False
if TYPE_CHECKING:
    from rota._api.budgets import BudgetEdit, BudgetProposal
    from rota._api.records import Job
    from rota._api.request import JobRequest, RoleRequest
    from rota._api.selection import JobFilter
    from rota._client.client import Client
    from rota._errors import AuthError, InputError, LimitError, NotFoundError, RotaError, UnreachableError
    from rota._model.jobs import JobState

    __version__: str

__all__ = [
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

_MODULE_BY_NAME = {
    "AuthError": "rota._errors",
    "BudgetEdit": "rota._api.budgets",
    "BudgetProposal": "rota._api.budgets",
    "Client": "rota._client.client",
    "InputError": "rota._errors",
    "Job": "rota._api.records",
    "JobFilter": "rota._api.selection",
    "JobRequest": "rota._api.request",
    "JobState": "rota._model.jobs",
    "LimitError": "rota._errors",
    "NotFoundError": "rota._errors",
    "RoleRequest": "rota._api.request",
    "RotaError": "rota._errors",
    "UnreachableError": "rota._errors",
}

if not TYPE_CHECKING:  # hidden from type checkers, which would otherwise accept any name

    def __getattr__(name: str) -> object:
        if name == "__version__":
            from importlib.metadata import version

            return globals().setdefault(name, version("rota"))
        if name in _MODULE_BY_NAME:
            from importlib import import_module

            return getattr(import_module(_MODULE_BY_NAME[name]), name)
        raise AttributeError(f"module 'rota' has no attribute '{name}'")

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]
