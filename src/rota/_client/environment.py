"""What a job takes from the environment of whoever submits it."""

import os

from rota._api.request import GPU_LISTS
from rota._api.resubmission import CLEAN_VARIABLES

# Rota gives each job GPUs of its own, and its secrets are not the job's to have.
_NEVER_SENT = frozenset({"ROTA_TOKEN", "ROTA_DATABASE_URL", *GPU_LISTS})
_CLEAN_PATH = "/usr/local/bin:/usr/bin:/bin"


def inherited_environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if name and name not in _NEVER_SENT}


def clean_environment() -> dict[str, str]:
    return {name: os.environ[name] for name in CLEAN_VARIABLES if name in os.environ} | {"PATH": _CLEAN_PATH}
