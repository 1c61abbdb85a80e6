"""Builds the stand-in NVML library, and describes pretend cards to it."""

import pickle
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

from rota._hardware import Machine


@dataclass(frozen=True)
class Card:
    uuid: str
    name: str = "NVIDIA H100 80GB HBM3"
    mig_mode: int = 0  # -1: the card has no MIG
    status: int = 0  # what opening it returns


class StandIn:
    def __init__(self, folder: Path) -> None:
        if not (compiler := shutil.which("cc")):
            pytest.skip("the stand-in for NVML needs a C compiler")
        source, library = Path(__file__).with_name("nvml_stand_in.c"), folder / "libnvidia-ml.so.1"
        subprocess.run([compiler, "-shared", "-fPIC", "-o", library, source], check=True)
        self._folder = folder

    def environment(self, *cards: Card, init_status: int = 0) -> dict[str, str]:
        """Variables under which a new process finds these cards."""
        lines = (f"{card.status} {card.mig_mode} {card.uuid} {card.name}" for card in cards)
        return {
            "LD_LIBRARY_PATH": str(self._folder),
            "NVML_STAND_IN_INIT": str(init_status),
            "NVML_STAND_IN_CARDS": "\n".join(lines),
        }


def discover(environment: dict[str, str], first: str = "") -> Machine:
    """In a new process, as the library's search path is read only at start."""
    source = f"import os, pickle, rota._hardware as h\n{first}\nos.write(1, pickle.dumps(h.discover()))"
    return pickle.loads(subprocess.check_output([sys.executable, "-c", source], env=environment))
