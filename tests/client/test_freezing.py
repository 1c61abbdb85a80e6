"""Which files a snapshot has, and what they are like once unpacked."""

import gzip
import io
import os
import tarfile
from dataclasses import replace
from types import SimpleNamespace

import pytest

from rota._api.code import LARGEST_SNAPSHOT
from rota._client.freezing import select
from rota._errors import InputError
from rota._supervisor.code import preparation, unpacking
from rota._supervisor.code.checkout import Checkout
from rota._supervisor.records import RunSpec
from tests.support.checkouts import needs_git, packed, repository, write

pytestmark = needs_git


def test_a_snapshot_has_what_git_does_not_ignore_with_its_modes_and_links(tmp_path):
    root = repository(tmp_path / "repo", {"run.sh": "", "gone.py": "", ".gitignore": "data/\n__pycache__/\n"})
    write(root, {"new/\udcff.txt": "new", "data/a": "", "__pycache__/a.pyc": "", "big/b": "", ".rotaignore": "big/"})
    repository(root / "inner", {"lib.py": "inner"})
    (root / "gone.py").unlink()
    (root / "run.sh").chmod(0o750)
    (root / "inside").symlink_to("run.sh")
    (root / "outside").symlink_to("../elsewhere")
    selection = select(root, Checkout(str(root), os.environ, 60))
    unpacking.unpack(io.BytesIO(packed(root)), copy := tmp_path / "copy", root, [*selection.ignored, "absent"])
    assert {path.name for path in copy.iterdir()} == {
        *(".gitignore", ".rotaignore", "run.sh", "new", "inner", "inside", "outside", "data", "big")
    }
    links = {path.name: str(path.readlink()) for path in copy.iterdir() if path.is_symlink()}
    assert links == {
        "inside": "run.sh",
        "outside": f"{tmp_path}/elsewhere",
        "data": f"{root}/data",
        "big": f"{root}/big",
    }
    assert ((copy / "new/\udcff.txt").read_text(), (copy / "inner/lib.py").read_text()) == ("new", "inner")
    assert (copy / "run.sh").stat().st_mode & 0o777 == 0o750


def test_outside_git_it_is_the_folder_less_what_its_ignore_file_names(tmp_path):
    files = {"a.py": "", "a.bin": "", "keep.bin": "", "env/pyvenv.cfg": "", ".rotaignore": "*.bin\n!keep.bin"}
    selection = select(write(tmp_path, files), None)
    assert (selection.files.keys(), selection.ignored) == ({"a.py", "keep.bin", ".rotaignore"}, {"a.bin", "env"})


def test_the_same_files_make_the_same_archive_whenever_they_were_written(tmp_path):
    first, second = write(tmp_path / "a", {"x.py": "1"}), write(tmp_path / "b", {"x.py": "1"})
    os.utime(second / "x.py", (1, 1))
    assert packed(first) == packed(second) != packed(write(second, {"x.py": "2"}))


def test_too_large_a_snapshot_is_refused_with_its_largest_files(tmp_path):
    os.truncate(write(tmp_path, {"a.py": "1" * 2048, "weights.bin": ""}) / "weights.bin", LARGEST_SNAPSHOT)
    with pytest.raises(InputError, match=r"100M at most.*largest files are weights.bin \(100M\), a.py"):
        select(tmp_path, None)


@pytest.mark.parametrize(
    "members",
    [
        [("../escaped", tarfile.REGTYPE)],
        [("{tmp}/escaped", tarfile.REGTYPE)],
        [("up", tarfile.SYMTYPE), ("up/escaped", tarfile.REGTYPE)],
        [("up", tarfile.SYMTYPE), ("up/escaped", tarfile.SYMTYPE)],
        [("pipe", tarfile.FIFOTYPE)],
        [("hard", tarfile.LNKTYPE)],
    ],
)
def test_an_archive_that_reaches_outside_its_copy_is_refused_and_leaves_nothing(tmp_path, members):
    with tarfile.open(fileobj=(plain := io.BytesIO()), mode="w", pax_headers={unpacking.FORMAT_HEADER: "1"}) as archive:
        for name, kind in members:
            member = tarfile.TarInfo(name.format(tmp=tmp_path))
            member.type, member.linkname = kind, ".."
            archive.addfile(member)
    with pytest.raises(OSError, match=r"leads out|File exists|not a file"):
        unpacking.unpack(io.BytesIO(gzip.compress(plain.getvalue())), tmp_path / "copy", tmp_path, [])
    assert list(tmp_path.iterdir()) == []


def test_a_node_that_cannot_make_the_copy_beside_the_checkout_makes_it_at_home(tmp_path, monkeypatch):
    archive = tmp_path / "archive"
    archive.write_bytes(packed(write(tmp_path / "source", {"word": "frozen"})))
    planned, at_home = archive / ".rota-jobs/1-abcdef", tmp_path / "home/.rota-jobs/1-abcdef"
    monkeypatch.setattr(preparation.pwd, "getpwuid", lambda _: SimpleNamespace(pw_dir=tmp_path / "home"))
    task = preparation.CodeTask(str(archive), copy=str(planned), size=archive.stat().st_size)
    assert str(at_home) in preparation._unpack(task, os.open(archive, os.O_RDONLY))
    assert (at_home / "word").read_text() == "frozen"
    spec = RunSpec(*[""] * 15, code=vars(task))
    spec = replace(spec, working_folder=str(planned), environment={"PYTHONPATH": f"{planned}/src"})
    spec, command = preparation.relocated(spec, [f"{planned}/train.py"])
    assert (spec.working_folder, spec.environment["PYTHONPATH"], *command) == (
        f"{at_home}",
        f"{at_home}/src",
        f"{at_home}/train.py",
    )
