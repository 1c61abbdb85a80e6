"""The planners, by the names that users give."""

from collections.abc import Mapping

from rota._errors import InputError, suggest
from rota._mig.baselines import fixed, miso, whole
from rota._mig.far import far
from rota._mig.plans import Planner
from rota._mig.search import search

PLANNERS: Mapping[str, Planner] = {"search": search, "far": far, "miso": miso, "fixed": fixed, "whole": whole}


def find_planner(name: str) -> Planner:
    if not isinstance(name, str) or name not in PLANNERS:
        raise InputError(f"There is no planner {name!r}. {suggest(str(name), PLANNERS)}")
    return PLANNERS[name]
