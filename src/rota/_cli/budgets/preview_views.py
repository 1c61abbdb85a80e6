"""The preview of a budget change, laid out for people."""

from rota._api.preview import BudgetPreview, Contrast, Effect, Trend
from rota._cli.terminal import Cell, Style, Styled, print_line, print_paragraph, print_table
from rota._cli.wording import hours, local_time
from rota._model.units import counted, format_duration

_HEADINGS = ("BUDGET", ">SHARE", ">JOBS", ">GPU-HOURS", ">MEAN WAIT", "EFFECT")


def print_preview(preview: BudgetPreview) -> None:
    if not preview.replays:
        print_paragraph(f"Preview: {preview.summary}")
        return
    since = local_time(preview.since, seconds=False)
    period = f"the last {format_duration(preview.until - preview.since)} (since {since})"
    print_line(f"Preview, simulated on {counted(preview.jobs, 'job')} of {period}:", Style.BOLD)
    print_paragraph(preview.summary)
    print_line()
    shown = [effect for effect in preview.effects if _is_touched(effect)]
    print_table(_HEADINGS, [_row(effect) for effect in shown])
    print_line()
    notes = ["Each pair is without the change -> with it. A ~ marks a difference too small to trust."]
    if others := len(preview.effects) - len(shown):
        notes.append(f"Not shown: {others:,} more whose share is the same, and for which no difference can be trusted.")
    for note in (*notes, *preview.assumptions):
        print_paragraph(note, Style.DIM)


def _is_touched(effect: Effect) -> bool:
    moved = any(contrast and contrast.trend in (Trend.MORE, Trend.LESS) for contrast in (effect.gpu_hours, effect.wait))
    return moved or effect.user is not None or _share(effect.share_before) != _share(effect.share_after)


def _row(effect: Effect) -> list[Cell]:
    shares = (effect.share_before, effect.share_after)
    gpu_hours, wait = effect.gpu_hours, effect.wait
    return [
        f"  {effect.user}" if effect.user else effect.budget,
        _pair(*(f"{share:g}" if effect.user else _share(share) for share in shares)),
        f"{effect.jobs:,}",
        _contrast(gpu_hours, hours(gpu_hours.before), hours(gpu_hours.after), better=Trend.MORE),
        _contrast(wait, format_duration(wait.before), format_duration(wait.after), better=Trend.LESS) if wait else "-",
        effect.verdict,
    ]


def _share(part: float | None) -> str:
    return "none" if part is None else f"{part:.1%}"


def _pair(before: str, after: str) -> str:
    return before if before == after else f"{before} -> {after}"


def _contrast(contrast: Contrast, before: str, after: str, better: Trend) -> Styled:
    if contrast.trend is Trend.SAME:
        return Styled(before)
    if contrast.trend is Trend.UNCLEAR:
        return Styled(f"~{_pair(before, after)}", Style.DIM)
    return Styled(_pair(before, after), Style.GREEN if contrast.trend is better else Style.YELLOW)
