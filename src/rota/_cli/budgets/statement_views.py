"""The tables that `rota report` prints."""

from collections.abc import Sequence

from rota._api.measures import Measures, Statement, StatementLine
from rota._cli.terminal import Style, print_fields, print_line, print_paragraph, print_table
from rota._measures import wording


def headline_fields(measures: Measures, *, simulated: bool) -> list[tuple[str, str]]:
    headlines = wording.headlines(measures, simulated=simulated)
    return [(name, _sentence(value, meaning)) for name, value, meaning in headlines]


def _sentence(value: str, meaning: str) -> str:
    return {wording.NOTHING: meaning, wording.UNKNOWN: f"{value}: {meaning}"}.get(value, f"{value} {meaning}")


def print_statement(statement: Statement) -> None:
    kind = " (simulated)" if statement.simulated else " (emulated)" if statement.emulated else ""
    print_line(f"Statement for {wording.title(statement)}{kind}, {wording.period(statement)}", Style.BOLD)
    print_fields(headline_fields(statement.total, simulated=statement.simulated))
    total = StatementLine("total", statement.total)
    if statement.job is not None:
        _print_lines("", [StatementLine(statement.subject, statement.total)])
    else:
        _print_lines("BUDGET", [*statement.budgets, total])
        if statement.users and statement.user is None:
            _print_lines("USER", statement.users)
    print_line()
    print_paragraph(
        "Amounts are GPU-hours. A project is owed its allocation, or what its funded jobs asked for if that is less. "
        "Waits are those of funded jobs.",
        Style.DIM,
    )


def _print_lines(heading: str, lines: Sequence[StatementLine]) -> None:
    print_line()
    columns = wording.columns(lines)
    print_table(
        [heading, *(f">{name.upper()}" for name in columns)],
        [[line.name, *(show(line.measures) for show in columns.values())] for line in lines],
    )
