"""Shares, changes to them and requests, laid out for people."""

from collections.abc import Iterator, Sequence

from rota._api.budgets import Branch, BudgetChange, BudgetPlan, BudgetRequest, ChangeState, Portion, Shift
from rota._cli.terminal import Cell, Style, Styled, print_fields, print_line, print_paragraph, print_table
from rota._cli.wording import hours, local_time, moment

_SHARE_HEADINGS = (">OF PARENT", ">OF CLUSTER", ">GPU-H/WEEK")


def print_branches(branches: Sequence[Branch], pending: Sequence[BudgetChange]) -> None:
    rows = [row for branch in branches for row in _branch_rows(branch)]
    print_table(["BUDGET", *_SHARE_HEADINGS, ">WEIGHT", "MANAGERS", "MEMBERS"], rows, clip=True)
    print_line()
    print_line("GPU-H/WEEK is at today's size, with every GPU healthy. Unused time goes to others.", Style.DIM)
    if pending:
        print_line()
        print_history(pending)


def print_plan(plan: BudgetPlan) -> None:
    for sentence in plan.summary:
        print_paragraph(sentence)
    _print_consequences(plan.shifts, ())
    if plan.start or plan.until or plan.effects:
        print_line()
    if plan.start:
        print_paragraph(f"It starts at {moment(plan.start)}. This is what it would do if it started now.")
    if plan.until:
        print_paragraph(f"It goes back at {moment(plan.until)}.")
    for effect in plan.effects:
        print_paragraph(effect, Style.YELLOW)


def print_history(changes: Sequence[BudgetChange]) -> None:
    rows: list[Sequence[Cell]] = []
    for change in changes:
        first, *rest = [*(change.summary or ("Nothing moved.",)), *([f"Why: {change.reason}"] if change.reason else [])]
        rows.append((str(change.id), _date(change.at), change.by, state_text(change), first))
        rows += [("", "", "", "", line) for line in rest]
    print_table([">ID", "WHEN", "BY", "STATE", "CHANGE"], rows)


def print_change(change: BudgetChange) -> None:
    print_line(f"Change {change.id}: {state_text(change)}", Style.BOLD)
    about = {"grant": "the grant of request", "undo": "the undoing of change", "end": "the end of change"}
    is_late = change.start and change.took_effect_at
    print_fields(
        [
            ("By", change.by),
            ("When", moment(change.at)),
            ("Kind", f"{about[change.kind]} {change.refers_to}" if change.kind in about else str(change.kind)),
            ("Why", change.reason),
            ("From", moment(change.start) if change.start else None),
            ("Took effect", moment(change.took_effect_at or 0) if is_late else None),
            ("Until", moment(change.until) if change.until else None),
            ("Note", change.note),
        ]
    )
    print_line()
    for sentence in change.summary:
        print_paragraph(sentence)
    _print_consequences(change.shifts, change.effects)


def print_requests(requests: Sequence[BudgetRequest]) -> None:
    rows: list[Sequence[Cell]] = []
    for request in requests:
        ask = request.ask
        dates = [f"{word} {_date(at)}" for word, at in (("from", ask.start), ("until", ask.until)) if at]
        rows.append((str(request.id), _date(request.at), request.by, str(request.state), request.summary))
        answer = f"For {'you' if request.may_answer else ', '.join(request.sent_to)} to answer."
        if request.answered_by:
            answer = f"{str(request.state).capitalize()} by {request.answered_by}. {request.answer}"
        lines = [*([f"Dates: {' '.join(dates)}"] if dates else []), f"Why: {ask.reason}", answer]
        rows += [("", "", "", "", line) for line in lines]
    print_table([">ID", "WHEN", "BY", "STATE", "REQUEST"], rows)


def state_text(change: BudgetChange) -> str:
    if change.state == ChangeState.SCHEDULED:
        return f"scheduled for {_date(change.start or 0)}"
    return f"in force until {_date(change.until or 0)}" if change.state == ChangeState.TEMPORARY else str(change.state)


def _print_consequences(shifts: Sequence[Shift], effects: Sequence[str]) -> None:
    if shifts:
        print_line()
        print_table(["BUDGET", *_SHARE_HEADINGS], [_shift_row(shift) for shift in shifts])
    for effect in effects:
        print_paragraph(effect, Style.YELLOW)


def _shift_row(shift: Shift) -> Sequence[Cell]:
    sides = zip(_figures(shift.before), _figures(shift.after), strict=True)
    return shift.path, *(before if before == after else f"{before} -> {after}" for before, after in sides)


def _branch_rows(branch: Branch) -> Iterator[Sequence[Cell]]:
    style = Style.DIM if branch.closed else Style.PLAIN if branch.is_project else Style.BOLD
    name, figures = branch.path + " (closed)" * branch.closed, _figures(None if branch.closed else branch.portion)
    people = ", ".join(branch.managers), ", ".join(branch.members)
    yield Styled(name, style), *figures, f"{branch.portion.weight:.4g}", *people
    if not branch.closed and any(each.portion.weight != 1 for each in branch.users):
        for each in branch.users:
            yield (
                Styled(f"  user {each.user}", Style.DIM),
                *_figures(each.portion),
                f"{each.portion.weight:.4g}",
                "",
                "",
            )


def _figures(portion: Portion | None) -> tuple[str, str, str]:
    if portion is None:
        return "-", "-", "-"
    return f"{portion.of_parent:.1%}", f"{portion.of_cluster:.1%}", hours(portion.gpu_hours_a_week)


def _date(at: float) -> str:
    return local_time(at, seconds=False)
