"""The keys of the YAML files that people write: those which the readers allow, as they read a full sample."""

import re
from functools import partial
from pathlib import Path

import pytest

from rota._ensemble.commands.plan_file import read_plan
from rota._files.cluster_file import read_cluster
from rota._files.job_file import read_job_file
from rota._files.scenario import read_simulation
from rota._files.yaml_reader import YamlValue, read_yaml
from rota._sizing.catalogue_file import PARSERS, read_catalogue
from rota._sizing.design.needs_file import read_needs
from tests.support.surface.record import FOLDER, Fact

_SAMPLES = FOLDER.parent / "samples"
_EXAMPLES = FOLDER.parents[2] / "examples"
_NAMED = (
    "budgets",
    "roles",
    "groups",
    *(kind.section for kind in PARSERS),
)  # parts whose keys are names of the writer's own
_OWN_NAMES = re.compile("|".join([r"\[\d+\]", *(rf"(?<=^{part}\.).*" for part in _NAMED)]))


def facts() -> set[Fact]:
    sizing, read_needs_alone = _EXAMPLES / "sizing", partial(read_needs, catalogue=read_catalogue())
    samples = [
        ("cluster file", read_cluster, _SAMPLES / "cluster.yaml"),
        ("cluster file", lambda path: read_simulation(read_yaml(path)["simulation"]), _SAMPLES / "cluster.yaml"),
        ("job file", read_job_file, _SAMPLES / "job.yaml"),
        ("ensemble file", lambda path: read_plan(path, {}, {}), _EXAMPLES / "ensembles" / "pipeline.yaml"),
        ("needs file", read_needs_alone, sizing / "training.yaml"),
        ("needs file", read_needs_alone, sizing / "inference.yaml"),
        ("catalogue", lambda path: read_catalogue([path]), _SAMPLES / "catalogue.yaml"),
    ]
    return {fact for sample in samples for fact in _keys(*sample)}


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
