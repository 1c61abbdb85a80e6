"""Replacing several files of a folder together."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory


@contextmanager
def replacing(folder: Path, names: Iterable[str]) -> Iterator[Path]:
    """A place to write the new files. The old ones stay until all of those are whole.

    Then each of `names`, in turn, is replaced, or is removed if no new one was written.
    """
    folder.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix=".rota-", dir=folder) as temporary:
        staging = Path(temporary)
        yield staging
        for name in names:
            if (staging / name).exists():
                (staging / name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)
