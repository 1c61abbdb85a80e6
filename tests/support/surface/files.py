"""The keys of the YAML files that people write: those which the readers allow, as they read a full sample."""

import re
from pathlib import Path

import pytest

from rota._files.cluster_file import read_cluster
from rota._files.job_file import read_job_file
from rota._files.yaml_reader import YamlValue
from tests.support.surface.record import FOLDER, Fact

_SAMPLES = FOLDER.parent / "samples"
_OWN_NAMES = re.compile(r"\[\d+\]|(?<=budgets\.).*|(?<=roles\.)[^.]+")


def facts() -> set[Fact]:
    return _keys("cluster file", read_cluster, _SAMPLES / "cluster.yaml") | _keys(
        "job file", read_job_file, _SAMPLES / "job.yaml"
    )


def _keys(kind: str, read, sample: Path) -> set[Fact]:
    found, only = set(), YamlValue.only

    def noting(section: YamlValue, *known: str) -> YamlValue:
        place = _OWN_NAMES.sub(lambda name: "[]" if name[0].startswith("[") else "*", section.path)
        found.update((f"{kind} {place}".strip(), key) for key in known)
        return only(section, *known)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(YamlValue, "only", noting)
        read(sample)
    return found
