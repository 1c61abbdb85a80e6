"""Adds what is new in the public surface to its record. Run: python -m tests.compatibility.record_surface"""

import tempfile
from pathlib import Path

from tests.support.surface import commands, files, live, python, record

PARTS = ("python", "commands", "files", "routes", "json", "variables")


def present(folder: Path) -> dict[str, set[record.Fact]]:
    return {"python": python.facts(), "commands": commands.facts(), "files": files.facts(), **live.facts(folder)}


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        record.FOLDER.mkdir(exist_ok=True)
        for part, facts in present(Path(scratch)).items():
            record.add_to(record.FOLDER / f"{part}.txt", facts)
