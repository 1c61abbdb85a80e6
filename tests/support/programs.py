"""Users' programs that drive an ensemble, and the processes under them."""

import subprocess
import sys
import textwrap
import time
from contextlib import suppress
from pathlib import Path

PATIENCE = 60


def until(condition):
    deadline = time.monotonic() + PATIENCE
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.005)
    return found


def hold(folder, name="go"):
    """A task that says that it has started, and ends once a file appears."""
    Path(folder, "started").touch()
    until(Path(folder, name).exists)
    return name


def note(log, value):
    """A task that leaves a line each time that it runs."""
    with Path(log).open("a") as file:
        file.write(f"{value}\n")
    return value


def lines(log):
    return Path(log).read_text().split() if Path(log).exists() else []


def start(folder, source, **options):
    (folder / "program.py").write_text(textwrap.dedent(source))
    command = [sys.executable, "program.py"]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def run(folder, source, **options):
    program = start(folder, source, **options)
    output, errors = program.communicate(timeout=PATIENCE)
    assert program.returncode == 0, errors
    return output


def descendants(pid):
    """The last word of each one's command line, by process id."""
    found = {}
    with suppress(OSError):
        for children in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in map(int, children.read_text().split()):
                with suppress(OSError):
                    found[child] = Path(f"/proc/{child}/cmdline").read_text().rstrip("\0").rpartition("\0")[2]
                found |= descendants(child)
    return found


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] not in "ZX"
    except OSError:
        return False
