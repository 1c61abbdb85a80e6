"""The flags that choose jobs, for `rota queue` and `rota cancel`."""

from typing import Annotated

import typer

from rota._api.notices import split_words
from rota._api.selection import JobFilter, check_filter
from rota._cli.options import option
from rota._errors import InputError, quote, suggest
from rota._model.jobs import JobState

Texts = list[str] | None


Users = Annotated[Texts, option("NAME,...", "Only these users' jobs.", "--user")]
Mine = Annotated[bool, typer.Option("--mine", help="Only your jobs.")]
Projects = Annotated[Texts, option("PATH,...", "Only in this project, or below this budget.", "--project")]
States = Annotated[Texts, option("STATE,...", "Only in these states, such as queued.", "--state")]
Names = Annotated[Texts, option("PATTERN", "Only with this name; * and ? are wildcards.", "--name")]
Labels = Annotated[Texts, option("KEY[=VALUE]", "Only with this label. Repeat it to ask for several.", "--label")]
Nodes = Annotated[Texts, option("NAME,...", "Only those that run on these nodes, or ran and ended.", "--node")]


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
