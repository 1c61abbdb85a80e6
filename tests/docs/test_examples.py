import re
import shutil
import subprocess
import sys

import pytest

from tests.support.manual import PAGES, ROOT

EXAMPLES = ROOT / "examples"


@pytest.mark.parametrize("folder", sorted(path.name for path in EXAMPLES.iterdir() if path.is_dir()))
def test_every_example_is_used_by_a_test_or_by_a_page_that_is_followed(folder):
    texts = [block.text for page in PAGES for block in page.blocks_to_run]
    texts += [path.read_text() for path in (ROOT / "tests").rglob("test_*.py")]
    assert any(re.search(rf'examples(/|" / "){folder}\b', text) for text in texts)


def test_the_scenarios_of_slices_are_what_their_script_makes(tmp_path):
    copy = shutil.copytree(EXAMPLES / "mig", tmp_path / "mig", ignore=shutil.ignore_patterns("jobs.csv"))
    subprocess.run([sys.executable, copy / "make_scenarios.py"], check=True)
    for jobs in ("slices/jobs.csv", "whole/jobs.csv"):
        assert (copy / jobs).read_text() == (EXAMPLES / "mig" / jobs).read_text()
