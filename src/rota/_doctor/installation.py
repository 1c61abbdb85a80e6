"""Python, the packages, and what the user's shell finds."""

import os
import platform
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement

from rota._doctor.findings import Said, Site, note, ok, problem
from rota._errors import InputError
from rota._model.units import listed
from rota._shells import Shell
from rota._slurm.commands import folder

_EXTRAS = ("ray", "postgres", "train")


def packages(site: Site) -> Iterator[Said]:
    declared = [Requirement(line) for line in metadata.requires("rota") or ()]
    needed = [each for each in declared if not each.marker]
    extras = []
    for extra in _EXTRAS:
        parts = [each for each in declared if each.marker and each.marker.evaluate({"extra": extra})]
        if all(_version(each) for each in parts):
            extras.append(extra)
            # Ray may be there for other work, and matters only to a machine that is part of a cluster.
            needed += parts if extra != "ray" or site.node_folders or (site.home.path / "ray").is_dir() else []
    having = f"the extras {listed(extras)}" if len(extras) > 1 else f"the extra {extras[0]}" if extras else "no extras"
    yield ok(f"Rota {metadata.version('rota')} on Python {platform.python_version()}, with {having}.")
    for each in needed:
        found = _version(each)
        if not (found and each.specifier.contains(found, prereleases=True)):
            wanted = f"{each.name}{each.specifier}"
            fix = shlex.join([sys.executable, "-m", "pip", "install", wanted])
            yield problem(f"Rota needs {wanted}, and {found or 'none'} is installed.", fix)


def command(_site: Site) -> Iterator[Said]:
    own, found = Path(sysconfig.get_path("scripts"), "rota"), shutil.which("rota")
    if Path(sys.argv[0]).name == "rota":  # as after `pip install --user`
        own = Path(sys.argv[0]).absolute()
    fix = f'export PATH={shlex.quote(str(own.parent))}:"$PATH"'
    if not found:
        yield note("`rota` is not on PATH, so your scripts and jobs cannot call it by name.", fix)
    elif own.exists() and not own.samefile(found):
        yield note(f"`rota` on PATH is {found}, and not this one, {own}.", fix)
    else:
        yield ok(f"`rota` is {found}.")


def completion(_site: Site) -> Iterator[Said]:
    try:
        shell = Shell.find()
    except InputError:
        return
    fix = f"rota --install-completion {shell.name}"
    if not shell.is_installed():
        yield note(f"Completion is not installed for {shell.name}.", fix)
    elif shell.script_file.read_bytes() != shell.script().encode():
        yield note(f"{shell.script_file} is not the script of this version.", fix)
    else:
        yield ok(f"It is installed for {shell.name}.")


def stand_ins(_site: Site) -> Iterator[Said]:
    in_use = folder.stand_ins_in_use()
    for place in sorted({path.parent for path in in_use}):
        own = [path for path in in_use if path.parent == place]
        gone = {python for path in own if not os.access(python := folder.interpreter_of(path), os.X_OK)}
        if gone:
            fix = f"rota slurm install {shlex.quote(str(place))}"
            yield problem(f"The stand-ins in {place} call {min(gone)}, which is gone.", fix)
        elif hidden := [real for path in own for real in in_use[path]]:
            fix = f"To reach Slurm itself, take {place} off PATH."
            yield note(f"Rota's stand-ins in {place} hide {listed(hidden)}.", fix)
        else:
            yield ok(f"Slurm's commands are Rota's stand-ins, in {place}.")


def _version(requirement: Requirement) -> str | None:
    try:
        return metadata.version(requirement.name)
    except metadata.PackageNotFoundError:
        return None
