"""The page that shows MIG slices over time: of plans side by side, or of a batch as it runs."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cache
from typing import Any

from jinja2 import Template

from rota._mig.plans import Plan, Step
from rota._model.geometry import Geometry
from rota._model.units import counted, format_duration
from rota._report.frame import template_environment
from rota._report.mig_chart import Bar, Chart, State, plan_shares, run_shares, step_bars, widths

_MOST_GPUS_DRAWN = 32
_PLAIN_SECONDS_BELOW = 1000


@dataclass(frozen=True, slots=True)
class Blocked:
    """A place that the batch cannot use, such as another's instance. With no `end`, that still holds."""

    size: int
    slice: int
    reason: str
    start: float = 0.0
    end: float | None = None
    gpu: int = 0


@dataclass(frozen=True, slots=True)
class Progress:
    """Where a running batch stands. Times are seconds from its start."""

    now: float
    done: Sequence[Step]  # with the times that they really took, failed runs too
    planned: Sequence[Step]  # those that start by `now` are under way, and may be overdue
    failures: Mapping[int, str] = field(default_factory=dict)  # the cause, by task
    blocked: Sequence[Blocked] = ()
    ended: bool = False  # until then, the page reloads itself
    skipped: int = 0  # tasks that succeeded in the run that this one resumes
    stopped: int = 0  # those of the `failures` that were only cut short


def render_plans(title: str, names: Sequence[str], geometry: Geometry, plans: Mapping[str, Plan]) -> str:
    """`plans` are by planner, and all for the one batch whose tasks are `names`."""
    planner, best = min(plans.items(), key=lambda named: named[1].makespan)
    slices, bound = geometry.slices * best.gpus, best.lower_bound
    charts = {}
    for name, plan in plans.items():
        bars = step_bars(plan.steps, names, geometry)
        charts[name] = Chart(name, bars, plan.makespan, plan_shares(bars, slices, plan.makespan, bound))
    destroyed = sum(step.op == "destroy" for step in best.steps)
    cards = [
        ("Makespan", _time(best.makespan), f"by {planner}" + (", the shortest here" if len(plans) > 1 else "")),
        ("Area bound", _time(bound), "no plan can beat it"),
        ("Over the bound", _excess(best.makespan, bound), "the best plan may be over it too"),
        ("Instances", f"{charts[planner].instances:,}", f"created, and {destroyed:,} destroyed"),
    ]
    sentence = f"{_subject(names, geometry, best.gpus)}. These are planned times: nothing was run."
    return _render(title, sentence, cards, list(charts.values()), geometry, best.gpus, bound=bound)


def render_run(
    title: str,
    names: Sequence[str],
    geometry: Geometry,
    progress: Progress,
    *,
    gpus: int = 1,
) -> str:
    bars = _run_bars(progress, names, geometry)
    end = max([progress.now, *(bar.end for bar in bars)])
    bars = sorted([*_blocked_bars(progress.blocked, geometry, end), *bars], key=lambda bar: (bar.start, bar.end))
    chart = Chart("", bars, end, run_shares(bars, geometry.slices * gpus, progress.now))
    state_by_task = {bar.task: bar.state for bar in bars if bar.task is not None and bar.task not in progress.failures}
    count, failed = Counter(state_by_task.values()), len(progress.failures) - progress.stopped
    succeeded, earlier = count["succeeded"] + progress.skipped, f", {progress.skipped:,} in an earlier run"
    left = len(names) - succeeded - count["running"] - failed
    if progress.ended:
        standing = ("Unfinished", f"{left:,}", "when the batch ended" if left else "every task ended")
    else:
        standing = ("Running", f"{count['running']:,}", f"and {left:,} waiting")
    cards = [
        ("Succeeded", f"{succeeded:,}", f"of {len(names):,}{earlier if progress.skipped else ''}"),
        ("Failed", f"{failed:,}", "see below" if failed else "no task failed"),
        standing,
        ("Time", _time(progress.now), "in all" if progress.ended else f"of about {_time(end)}, as now planned"),
    ]
    sentence = f"{'Ended' if progress.ended else 'Running'}: {_subject(names, geometry, gpus)}."
    failures = [(names[task], cause) for task, cause in progress.failures.items()]
    return _render(title, sentence, cards, [chart], geometry, gpus, None, progress, failures)


def _run_bars(progress: Progress, names: Sequence[str], geometry: Geometry) -> list[Bar]:
    bars = step_bars(progress.done, names, geometry)
    ahead = [] if progress.ended else step_bars(progress.planned, names, geometry)
    last_runs = {bar.task: bar for bar in sorted([*bars, *ahead], key=lambda bar: bar.start)}
    for at, bar in enumerate(bars):
        if bar.task is not None:
            # A task is only run again if it failed.
            failed = bar.task in progress.failures or last_runs[bar.task] is not bar
            cause = progress.failures.get(bar.task, "") if last_runs[bar.task] is bar else ""
            bars[at] = replace(bar, state="failed" if failed else "succeeded", remark=cause)
    for bar in ahead:
        begun: State = "under way" if bar.task is None else "running"
        late = f"{_time(progress.now - bar.end)} over its estimate" if bar.end < progress.now else ""
        state = begun if bar.start <= progress.now else "planned"
        bars.append(replace(bar, state=state, end=max(bar.end, progress.now), remark=late))
    return bars


def _blocked_bars(blocked: Sequence[Blocked], geometry: Geometry, end: float) -> list[Bar]:
    width_by_place = widths(geometry)
    return [
        Bar("blocked", each.reason, each.gpu, each.size, each.slice, width, each.start, until)
        for each in blocked
        for width in [width_by_place.get((each.size, each.slice), each.size)]
        for until in [end if each.end is None else each.end]
    ]


def _render(
    title: str,
    sentence: str,
    cards: Sequence[tuple[str, str, str]],
    charts: Sequence[Chart],
    geometry: Geometry,
    gpus: int,
    bound: float | None,
    progress: Progress | None = None,
    failures: Sequence[tuple[str, str]] = (),
) -> str:
    drawn = min(gpus, _MOST_GPUS_DRAWN)
    span = max([bound or 0, *(chart.end for chart in charts)]) or 1
    view: dict[str, Any] = {
        "span": span,
        "in_seconds": span < _PLAIN_SECONDS_BELOW,
        "gpus_drawn": drawn,
        "row_pixels": 30 if drawn * len(charts) <= 2 else 20 if drawn * len(charts) <= 8 else 15,
        "reloads": progress is not None and not progress.ended,
    }
    return _template().render(
        view,
        title=title,
        sentence=sentence,
        cards=cards,
        charts=charts,
        geometry=geometry,
        gpus=gpus,
        bound=bound,
        progress=progress,
        failures=failures,
    )


@cache  # a running batch is drawn again and again, and compiling takes longer than drawing
def _template() -> Template:
    environment = template_environment()
    environment.lstrip_blocks = True
    environment.filters |= {"time": _time, "excess": _excess, "percent": "{:.1%}".format, "seconds": "{:,.2f}".format}
    return environment.get_template("mig.html")


def _subject(names: Sequence[str], geometry: Geometry, gpus: int) -> str:
    return f"{counted(len(names), 'task')} on {gpus} \N{MULTIPLICATION SIGN} {geometry.name}"


def _time(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds < _PLAIN_SECONDS_BELOW else format_duration(seconds)


def _excess(seconds: float, base: float) -> str:
    return f"{max(0.0, seconds / base - 1):,.1%}" if base else "-"
