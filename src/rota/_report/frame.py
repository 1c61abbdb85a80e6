"""What every page is made with: templates that escape what they are given, and scripts put inline."""

import json
from collections.abc import Mapping
from dataclasses import fields
from importlib.resources import files
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from rota._errors import RotaError


def template_environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("rota._report", "assets"), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.globals["asset"] = _asset
    environment.filters["count"] = "{:,}".format
    return environment


def _asset(name: str) -> Markup:
    return Markup((files("rota._report") / "assets" / name).read_text(encoding="utf-8"))


def plotly_source() -> Markup:
    """Only the JavaScript is needed, so the slow Python package is found but not imported."""
    package = find_spec("plotly")
    if package is None or package.origin is None:
        raise RotaError("The report needs Plotly, which is not installed. Reinstall Rota, or use --no-report.")
    return Markup((Path(package.origin).parent / "package_data" / "plotly.min.js").read_text(encoding="utf-8"))


def script_json(data: Mapping[str, Any]) -> Markup:
    """With no '<' in it, no name can end the script element that holds it."""

    def as_dict(record: Any) -> dict[str, Any]:
        return {field.name: getattr(record, field.name) for field in fields(record)}

    return Markup(json.dumps(data, default=as_dict, separators=(",", ":")).replace("<", "\\u003c"))
