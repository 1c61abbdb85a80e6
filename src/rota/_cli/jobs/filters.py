"""The flags that choose jobs, for `rota queue` and `rota cancel`."""

from typing import Annotated, Any

import typer

from rota._api.notices import split_words
from rota._api.selection import JobFilter, check_filter
from rota._errors import InputError, quote, suggest
from rota._model.jobs import JobState

Texts = list[str] | None


def _option(flag: str, metavar: str, text: str) -> Any:
    return typer.Option(flag, metavar=metavar, help=text, show_default=False)


Users = Annotated[Texts, _option("--user", "NAME,...", "Only these users' jobs.")]
Mine = Annotated[bool, typer.Option("--mine", help="Only your jobs.")]
Projects = Annotated[Texts, _option("--project", "PATH,...", "Only in this project, or below this budget.")]
States = Annotated[Texts, _option("--state", "STATE,...", "Only in these states, such as queued.")]
Names = Annotated[Texts, _option("--name", "PATTERN", "Only with this name; * and ? are wildcards.")]
Labels = Annotated[Texts, _option("--label", "KEY[=VALUE]", "Only with this label. Repeat it to ask for several.")]
Nodes = Annotated[Texts, _option("--node", "NAME,...", "Only those that run on these nodes, or ran and ended.")]


def filter_of(
    user: Texts, mine: bool, project: Texts, state: Texts, name: Texts, label: Texts, node: Texts
) -> JobFilter:
    states = tuple(dict.fromkeys(map(_state, split_words(state))))
    users, projects, nodes = (tuple(split_words(each)) for each in (user, project, node))
    names, labels = tuple(name or ()), tuple(label or ())
    wanted = JobFilter(user=users, mine=mine, project=projects, state=states, name=names, label=labels, node=nodes)
    check_filter(wanted)
    return wanted


def _state(word: str) -> JobState:
    try:
        return JobState(word.lower())
    except ValueError:
        raise InputError(f"--state: {quote(word)} is not a state. {suggest(word, list(JobState))}") from None
