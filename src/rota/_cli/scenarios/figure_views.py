"""The tables that `rota simulate` and `rota compare` print."""

from collections.abc import Callable, Iterator, Sequence

from rota._cli.budgets.statement_views import headline_fields
from rota._cli.terminal import Cell, Style, Styled, print_fields, print_line, print_table
from rota._measures.wording import duration, hours, percent
from rota._model.health import RepairCounts
from rota._model.units import counted
from rota._simulator.comparison import Variant
from rota._simulator.figures import Figures, ProjectFigures
from rota._simulator.placement_gain import Gain
from rota._simulator.reliability import Reliability
from rota._simulator.summary import Summary
from rota._simulator.wording import extent, fates, ground_name, named_waits, period, times

_COMPARED: dict[str, Callable[[Figures], str]] = {
    "occupancy of demand": lambda figures: percent(figures.occupancy),
    "owed time delivered": lambda figures: percent(figures.delivered),
    "  worst project": lambda figures: percent(figures.delivered_worst),
    "  worst week": lambda figures: percent(figures.delivered_worst_week),
    "waste": lambda figures: percent(figures.waste),
    "preemptions": lambda figures: f"{figures.preemptions:,}",
    "debug wait, p90": lambda figures: duration(figures.wait_debug.p90),
    "first wait, p50": lambda figures: duration(figures.wait_all.p50),
    "first wait, p90": lambda figures: duration(figures.wait_all.p90),
    "wait to resume, p90": lambda figures: duration(figures.wait_resume.p90),
    "large job's wait, p90": lambda figures: duration(figures.wait_large.p90),
    "large job's wait, max": lambda figures: duration(figures.wait_large.max),
}
_COMPARED_BY_PROJECT: dict[str, Callable[[ProjectFigures], str]] = {
    "GPU-hours held": lambda project: hours(project.funded_gpu_hours + project.free_gpu_hours),
    "funded time over owed": lambda project: percent(project.delivered),
    "first wait, p90": lambda project: duration(project.wait.p90),
}


def print_summary(summary: Summary) -> None:
    figures = summary.figures
    print_line(f"Simulated {summary.cluster} under policy {summary.policy}: {extent(summary)}", Style.BOLD)
    print_fields(
        [
            ("changed", ", ".join(summary.overrides)),
            ("measured", period(summary)),
            ("jobs", fates(summary)),
            *headline_fields(summary.measures, simulated=True),
            ("occupancy of demand", percent(figures.occupancy)),
            ("delivered", _delivered(figures)),
            ("waste", percent(figures.waste)),
            ("preemptions", _preemptions(figures)),
            *_reliability(summary.reliability),
            *(_placement(summary.placement.total) if summary.placement else ()),
        ]
    )
    print_line()
    print_table(
        ["SIMULATED WAITS", ">COUNT", ">P50", ">P90", ">P99", ">MAX"],
        [
            (name, f"{waits.count:,}", *map(duration, (waits.p50, waits.p90, waits.p99, waits.max)))
            for name, waits in named_waits(figures).items()
        ],
    )
    print_line()
    print_table(
        ["PROJECT", ">SHARE", ">OWED", ">FUNDED", ">DELIVERED", ">FREE", ">WAIT P50", ">WAIT P90", ">PREEMPTED"],
        [_project_row(path, project) for path, project in figures.projects.items()],
    )
    print_line()
    print_line("OWED, FUNDED and FREE are simulated GPU-hours. Waits are those of funded jobs.", Style.DIM)
    print_line("A project is owed its share, or what it asked for if that is less.", Style.DIM)


def _delivered(figures: Figures) -> str:
    if figures.delivered is None:
        return "no time was owed"
    text = f"{percent(figures.delivered)} of owed time"
    if figures.delivered_worst != 1:
        text += f"; worst project {percent(figures.delivered_worst)} ({figures.worst_project})"
    if figures.delivered_worst_week is not None:
        text += f"; worst week {percent(figures.delivered_worst_week)}"
    return text


def _preemptions(figures: Figures) -> str:
    grounds = ", ".join(f"{ground_name(ground)} {count:,}" for ground, count in figures.preemptions_by_ground.items())
    return f"{figures.preemptions:,} ({grounds})" if grounds else "0"


def _reliability(cost: Reliability) -> Iterator[tuple[str, str]]:
    if cost.failed_attempts:
        lost = f"{hours(cost.work_lost_gpu_hours)} GPU-hours ({cost.work_lost or 0:.2%} of the time held)"
        yield "work lost", f"{lost}, as {counted(cost.failed_attempts, 'attempt')} lost a node"
    if cost.repairs != RepairCounts():
        yield "repairs", cost.repairs.describe()


def _placement(gain: Gain) -> Iterator[tuple[str, str]]:
    if gain.speedup is not None:
        against = (
            f"{counted(gain.jobs, 'job')} with communication ran at {times(gain.speedup)} their speed on random nodes"
        )
        yield "placement gained", f"{hours(gain.gained_gpu_hours)} GPU-hours: {against}"
        crossed = f"{gain.slowed_attempts:,} of {counted(gain.attempts, 'attempt')} crossed a level needlessly"
        yield "placement lost", f"{hours(gain.lost_gpu_hours)} GPU-hours against the best placement: {crossed}"


def _project_row(path: str, project: ProjectFigures) -> Sequence[Cell]:
    return (
        path,
        percent(project.share),
        hours(project.owed_gpu_hours),
        hours(project.funded_gpu_hours),
        percent(project.delivered),
        hours(project.free_gpu_hours),
        duration(project.wait.p50),
        duration(project.wait.p90),
        f"{project.preemptions:,}",
    )


def print_comparison(variants: Sequence[Variant], summaries: Sequence[Summary]) -> None:
    """A column for each variant, under a line of headings for each thing that varies."""
    first, blank = summaries[0], [""] * len(variants)
    same_period = len({period(summary) for summary in summaries}) == 1
    measured = f", measured {period(first)}" if same_period else ""
    print_line(f"Simulated {first.cluster}: {extent(first)}{measured}", Style.BOLD)
    print_line()
    rows: list[Sequence[Cell]] = [
        [Styled(text, Style.BOLD) for text in (key, *(variant.varied[key] for variant in variants))]
        for key in variants[0].varied
    ]
    rows.append(["", *blank])
    if not same_period:
        rows.append(["measured from", *(duration(summary.measure_from) for summary in summaries)])
        rows.append(["ended at", *(duration(summary.until) for summary in summaries)])
    rows.append(["jobs completed", *(f"{summary.jobs.completed:,}" for summary in summaries)])
    rows.append(["jobs that never ran", *(f"{summary.jobs.never_ran:,}" for summary in summaries)])
    if any(summary.reliability.eventful for summary in summaries):
        costs = [summary.reliability for summary in summaries]
        rows.append(["availability", *(percent(cost.availability) for cost in costs)])
        rows.append(["GPU-hours lost to failures", *(hours(cost.work_lost_gpu_hours) for cost in costs)])
        rows.append(["repairs that needed a person", *(f"{cost.repairs.needed_person:,}" for cost in costs)])
    if any(gains := [summary.placement.total if summary.placement else None for summary in summaries]):
        rows.append(["speed over random nodes", *(times(gain.speedup if gain else None) for gain in gains)])
        rows.append(["GPU-hours lost to placement", *(hours(gain.lost_gpu_hours if gain else 0) for gain in gains)])
    rows.append(["occupancy", *(percent(summary.measures.occupancy) for summary in summaries)])
    rows += [[name, *(show(summary.figures) for summary in summaries)] for name, show in _COMPARED.items()]
    for heading, show_project in _COMPARED_BY_PROJECT.items():
        rows += [["", *blank], [Styled(heading, Style.BOLD), *blank]]
        for path in first.figures.projects:
            rows.append([f"  {path}", *(show_project(summary.figures.projects[path]) for summary in summaries)])
    print_table(["policy", *(f">{variant.policy}" for variant in variants)], rows)


def comparison_notes(variants: Sequence[Variant], summaries: Sequence[Summary]) -> Iterator[str]:
    """The variants' remarks, with those that hold for all of them given once."""
    shared = [remark for remark in summaries[0].notes if all(remark in summary.notes for summary in summaries)]
    yield from shared
    for variant, summary in zip(variants, summaries, strict=True):
        yield from (f"With {variant.label}: {remark}" for remark in summary.notes if remark not in shared)
