"""Each page's commands, taken from its Markdown and run in order in one shell, as a reader would."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import warm
from tests.support.manual import GUIDES, PAGES, ROOT, page_name

# Beyond every command's success: what each page tells its reader to expect.
EXPECTED = {
    "README.md": ["hello from job 1", "/#/?code=", "Replayed ", "3.1"],
    "docs/researchers.md": ["rank 0 on n1 has GPUs 0,1", "resumed at step "],
    "docs/managers.md": ["goes from 25% to 40% of language", "Rebuttal experiments", "Statement for"],
    "docs/operators.md": ["my nodes are a1,a2", "New fan", "Firmware", "max_min_runtime", "completed"],
    "docs/reference/importing.md": ["Replayed example under policy rota: 120 jobs on 64 GPUs"],
    "docs/reference/ensembles.md": ["\n3.1"],
    "docs/reference/mig-running.md": ["10 of 10 tasks succeeded"],
}


def warm_rota(folder: Path) -> Path:
    """A `rota` for a shell's PATH that is forked from the suite's warm parent, as a cold start is most of the time."""
    folder.mkdir()
    (folder / "rota").write_text(f"""#!{sys.executable} -S
import pathlib, sys
sys.path.insert(0, {str(ROOT)!r})
from tests.support import warm
warm.Parents.folder, warm.Parents.variables = pathlib.Path({str(warm.Parents.folder)!r}), {warm.Parents.variables!r}
sys.exit(warm.Popen([*warm.ROTA, *sys.argv[1:]]).wait())
""")
    (folder / "rota").chmod(0o755)
    return folder


def script_of(page) -> str:
    lines = ["set -e", "trap 'echo \"FAILED: $BASH_COMMAND\" >&2' ERR"]
    for block in page.blocks:
        if block.file_name:
            lines.append(f"cat > {block.file_name} <<'SAVED'\n{block.text}SAVED")
        elif block in page.blocks_to_run:
            lines.append(f"{{\n{block.text}}} <<< 'typed when asked'")
    return "\n".join(lines)


@pytest.mark.parametrize("page", [page for page in PAGES if page.blocks_to_run], ids=page_name)
def test_a_page_can_be_followed_to_the_letter(page, live):
    if page.name not in GUIDES[1:]:  # the guides must do without a clone
        shutil.copytree(ROOT / "examples", live.folder / "examples")
    env = {name: value for name, value in live.env.items() if name not in ("BROWSER", "DISPLAY", "WAYLAND_DISPLAY")}
    programs = [warm_rota(live.root / "bin"), Path(sys.executable).parent, env["PATH"]]
    env |= {"PATH": os.pathsep.join(map(str, programs)), "TMPDIR": str(live.root)}
    printed = live.root / "printed"
    with printed.open("w") as file:
        try:
            shell = ["bash", "-c", script_of(page)]
            status = subprocess.call(shell, cwd=live.folder, env=env, stdout=file, stderr=file, timeout=200)
        except subprocess.TimeoutExpired:
            status = "timed out"
    output = printed.read_text()
    assert (status, "Traceback" in output) == (0, False), output
    assert [words for words in EXPECTED.get(page.name, ()) if words not in output] == [], output


def test_every_page_with_expectations_is_followed():
    assert {*GUIDES, *EXPECTED} <= {page.name for page in PAGES if page.blocks_to_run}
