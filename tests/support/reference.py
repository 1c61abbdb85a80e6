"""Reference scenarios, samples of tools' output and an independent referee, which are kept outside the repository."""

from pathlib import Path

import pytest

_FOLDER = Path(__file__).parents[3] / "shared"
SCENARIOS = _FOLDER / "scenarios"
SAMPLES = _FOLDER / "data" / "formats"
REFEREE = _FOLDER / "referee" / "schedule.py"


def needs(*paths: Path) -> pytest.MarkDecorator:
    missing = [str(path) for path in paths if not path.exists()]
    return pytest.mark.skipif(bool(missing), reason=f"there is no {' or '.join(missing)}")
