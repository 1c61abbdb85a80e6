"""report.html: a simulation in pictures."""

from itertools import cycle

from jinja2 import Environment

from rota._measures.wording import duration, headlines, hours, percent
from rota._model.units import counted
from rota._report import charts
from rota._report.frame import plotly_source, script_json, template_environment
from rota._report.timeline import timeline
from rota._simulator import wording
from rota._simulator.figures import ProjectFigures
from rota._simulator.summary import Summary
from rota._simulator.trial import Trial

# Neighbours differ in both hue and lightness, as projects are stacked in this order.
_COLOURS = (
    "#3465c4", "#f08c2e", "#1f9e89", "#d6455d", "#8461c9", "#8fb339", "#35b5dd", "#a5633b",
    "#e87fb8", "#e3bd2d", "#23407a", "#2c6e3f", "#8f2d6b", "#86a6ee", "#74d0ad", "#7d2622",
)  # fmt: skip
# Apart from the projects' colours, so that a ground is not taken for a project.
_GROUND_COLOURS = ("#2b3a55", "#9db0cf", "#c99a5b", "#587099", "#e8d5b5", "#7a5a35", "#d3dbe8", "#8a8f98")
_OTHERS_COLOUR = "#6b7280"
_MOST_PROJECTS_LISTED = 200


def render_report(trial: Trial, summary: Summary) -> str:
    projects = summary.figures.projects
    by_use = sorted(projects, key=lambda path: -_held(projects[path]))
    coloured = {path for path in by_use[: len(_COLOURS)] if _held(projects[path])}
    colours = dict(zip((path for path in projects if path in coloured), _COLOURS, strict=False))
    legend = [{"name": path, "colour": colour, "projects": [path]} for path, colour in colours.items()]
    groups = [[path] for path in colours]
    if others := [path for path in by_use[len(_COLOURS) :] if _held(projects[path])]:
        legend.append({"name": counted(len(others), "other project"), "colour": _OTHERS_COLOUR, "projects": others})
        groups.append(others)
    period = charts.shown_period(trial)
    grounds = summary.figures.preemptions_by_ground
    data = {
        "legend": legend,
        "grounds": [
            {"ground": ground, "name": wording.ground_name(ground), "colour": colour}
            for ground, colour in zip(grounds, cycle(_GROUND_COLOURS))
        ],
        "occupancy": charts.occupancy(trial, period, groups),
        "waits": charts.waits_by_size(trial),
        "preemptions": charts.preemptions(trial, period),
        "timeline": timeline(trial, period),
    }
    listed = set(by_use[:_MOST_PROJECTS_LISTED])
    return (
        _template_environment()
        .get_template("report.html")
        .render(
            summary=summary,
            headlines=headlines(summary.measures, simulated=True),
            figures=summary.figures,
            projects={path: project for path, project in projects.items() if path in listed},
            longest_bar=max((max(_held(each), each.owed_gpu_hours) for each in projects.values()), default=0) or 1,
            colours=colours,
            others_colour=_OTHERS_COLOUR,
            period=period,
            gpu_nodes=sum(1 for node in trial.scenario.cluster.nodes if node.gpus),
            data=data,
            data_json=script_json(data),
            plotly=plotly_source(),
        )
    )


def _held(project: ProjectFigures) -> float:
    return project.funded_gpu_hours + project.free_gpu_hours


def _template_environment() -> Environment:
    environment = template_environment()
    environment.globals["wording"] = wording
    environment.filters |= {
        "percent": percent,
        "fine_percent": wording.fine_percent,
        "duration": duration,
        "hours": hours,
        "times": wording.times,
    }
    return environment
