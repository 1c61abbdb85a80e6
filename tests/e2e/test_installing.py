"""Rota as a user installs it: outside the checkout, with none of the development packages."""

import shutil
import subprocess
import sys
import sysconfig
import tomllib
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

CHECKOUT = Path(__file__).parents[2]
CLUSTER = "nodes: [{names: n1, gpus: 8}]\nbudgets: {a: {share: 1}}\nsimulation: {until: 1d}\n"
JOBS = "id,submit,project,user,gpus,duration,min_runtime,resumable\n1,0,a,ada,8,60,3600,1\n"


def call(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """The working tree as a git repository of its own, so that uncommitted changes are tested too."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    copy = tmp_path_factory.mktemp("repository")
    shutil.copytree(CHECKOUT / "src", copy / "src", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
        shutil.copy(CHECKOUT / name, copy)
    identity = ("-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false")
    for arguments in (("init",), ("add", "."), (*identity, "commit", "--no-verify", "-m", "Copy")):
        call("git", *arguments, cwd=copy)
    return copy


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    """With Rota's declared dependencies and nothing else. They are copied, as pip would take a minute over them."""
    folder = tmp_path_factory.mktemp("venv")
    call(sys.executable, "-m", "venv", "--without-pip", folder)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    declared = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    for name in needed_by(declared):
        for file in metadata.files(name):
            if ".." not in file.parts and file.locate().exists():
                (packages / file).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy2(file.locate(), packages / file)  # with its time, so that its bytecode stays valid
    return folder


def needed_by(requirements, extras=()):
    """The names of the distributions, and of all that those need."""
    names = set()
    for each in map(Requirement, requirements):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in ("", *extras)):
            names |= {canonicalize_name(each.name)} | needed_by(metadata.requires(each.name) or (), each.extras)
    return names


def wheel(repository, folder):
    call(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, repository)
    return next(folder.glob("rota-*.whl"))


def git_url(repository, _folder):
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_an_installed_rota_runs_and_simulates(live, repository, venv, source):
    pip = (sys.executable, "-m", "pip", "--python", venv / "bin" / "python")
    call(*pip, "uninstall", "--yes", "rota")
    call(*pip, "install", "--no-compile", "-c", CHECKOUT / "constraints.txt", source(repository, live.root))
    live.program = [str(venv / "bin" / "rota")]
    for name in ("PYTHONPATH", "PYTHONDONTWRITEBYTECODE"):
        live.env.pop(name, None)

    where = live("run", "--", venv / "bin" / "python", "-c", "from rota import job; print(job.__file__)")
    assert Path(where.stdout).is_relative_to(venv)
    live("down")

    live.write("cluster.yaml", CLUSTER)
    live.write("jobs.csv", JOBS)
    live("simulate", ".", "--out", "out")
    assert "completed" in (live.folder / "out" / "runs.csv").read_text()
