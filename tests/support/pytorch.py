"""For tests whose jobs run the real PyTorch."""

import importlib.util
from pathlib import Path

import pytest

# For a job's environment.
QUICK_START = {"PYTHONPATH": str(Path(__file__).with_name("quick_start"))}


def needing(*libraries):
    missing = [name for name in libraries if not importlib.util.find_spec(name)]
    return pytest.mark.skipif(bool(missing), reason=f"no {' or '.join(missing)}: pip install -e '.[test-torch]'")


needs_torch = needing("torch")
