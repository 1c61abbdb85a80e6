"""Starts one of this package's programs in a Python of its own."""

import os
import resource
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any

_BOOTSTRAP = "import sys; sys.path.append(sys.argv.pop(1)); from {} import main; main()"
_OPEN_FILES, _ = resource.getrlimit(resource.RLIMIT_NOFILE)  # for jobs; a server goes on to raise its own


def spawn(module: str, *arguments: Path, **options: Any) -> subprocess.Popen[bytes]:
    """With no site-packages and none of the server's environment, so that it stays small and holds no token."""
    python = [sys.executable, "-I", "-S", "-X", "utf8", "-c", _BOOTSTRAP.format(module)]
    process = subprocess.Popen(
        [*python, Path(__file__).parents[2], *arguments],
        env={name: value for name, value in os.environ.items() if name == "LD_LIBRARY_PATH"},
        cwd="/",
        start_new_session=True,
        **options,
    )
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ProcessLookupError, PermissionError):  # it has died already, or was started as another account
        resource.prlimit(process.pid, resource.RLIMIT_NOFILE, (min(_OPEN_FILES, most), most))
    return process
