"""The page that shows an ensemble's use of its cores over time."""

from collections.abc import Sequence
from dataclasses import dataclass

from rota._report.frame import plotly_source, script_json, template_environment


@dataclass(frozen=True, slots=True)
class Use:
    """Means between each edge and the next. The edges are seconds of running, with the pauses between runs cut out."""

    edges: Sequence[float]
    busy: Sequence[float]
    cores: Sequence[float]
    busy_gpus: Sequence[float]
    gpus: Sequence[float]
    rates: Sequence[float]  # tasks a second
    resumed: Sequence[float]  # when each run but the first began


@dataclass(frozen=True, slots=True)
class FailedTask:
    task: str
    command: str
    cause: str


def render_ensemble(
    name: str, sentence: str, cards: Sequence[tuple[str, str, str]], use: Use, failed: Sequence[FailedTask], more: int
) -> str:
    """A card is a label, a value and a line of detail. `more` failures are not listed."""
    page = template_environment().get_template("ensemble.html")
    chart = {"data_json": script_json({"use": use}), "plotly": plotly_source() if use.busy else ""}
    return page.render(name=name, sentence=sentence, cards=cards, use=use, failed=failed, more=more, **chart)
