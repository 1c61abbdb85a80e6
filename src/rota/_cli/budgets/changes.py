"""The commands under `rota budget` that change something. Each shows the difference and the preview, and asks."""

import inspect
import sys
import time
import unicodedata
from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._api.budgets import Aspect, BudgetEdit, BudgetPlan, BudgetProposal
from rota._cli.budgets import change_views
from rota._cli.common import AsJson, connect, is_agreed, parse_moment, parsed, whole_number
from rota._cli.flag_groups import set_parameters
from rota._cli.terminal import note, print_json, print_line
from rota._errors import InputError, NotFoundError, RotaError, quote
from rota._model.units import listed, parse_duration
from rota._plain import to_plain

if TYPE_CHECKING:
    from rota._api.preview import BudgetPreview
    from rota._client.client import Client

_SHARE = "40% (of the budget above), '10% of cluster', 500h (GPU-hours a week), or a relative weight."

Budget = Annotated[str, typer.Argument(metavar="BUDGET", help="Its path, like language/evals.")]
SomeShare = Annotated[str | None, typer.Argument(metavar="SHARE", help=_SHARE)]
Number = Annotated[int, typer.Argument(metavar="ID", parser=whole_number, hidden=True)]
Managers = Annotated[list[str] | None, typer.Option("--manager", metavar="USER", help="Name a manager.")]
Members = Annotated[list[str] | None, typer.Option("--member", metavar="USER", help="Name a member.")]
Reason = Annotated[str, typer.Option("--reason", "-m", metavar="TEXT", help="Why. Everyone can read it.")]
Start = Annotated[str | None, typer.Option("--from", metavar="WHEN", help="Start then, like '2027-03-01 09:00'.")]
Until = Annotated[str | None, typer.Option("--until", metavar="WHEN", help="Go back then. A day begins at 00:00.")]
Length = Annotated[str | None, typer.Option("--for", metavar="TIME", help="Or go back after this long, like 2w.")]
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only show the difference and the preview.")]
NoPreview = Annotated[bool, typer.Option("--no-preview", help="Do not simulate the change on recent jobs.")]


@dataclass(frozen=True, slots=True)
class _Manner:
    yes: bool
    dry_run: bool
    no_preview: bool
    as_json: bool


def budget_path(text: str) -> str:
    """As names are stored, whatever the shell's completion or keyboard added."""
    return unicodedata.normalize("NFC", text.encode(errors="backslashreplace").decode()).strip().strip("/")


def set_shares(
    words: Annotated[list[str], typer.Argument(metavar="BUDGET SHARE...", help=f"A share is {_SHARE}")],
) -> BudgetProposal:
    """Resize budgets. Those beside them share the rest in proportion."""
    if len(words) % 2:
        raise InputError("Give each budget a share, like this: rota budget set language/evals 30%")
    edits = [BudgetEdit(budget_path(path), share=share) for path, share in zip(words[::2], words[1::2], strict=True)]
    return BudgetProposal(edits)


def create(path: Budget, share: SomeShare = None, managers: Managers = None, members: Members = None) -> BudgetProposal:
    """Create a budget within one that you manage."""
    edit = BudgetEdit(budget_path(path), "create", share, add_managers=managers or (), add_members=members or ())
    return BudgetProposal([edit])


def close(path: Budget) -> BudgetProposal:
    """Close a budget, and keep its history. Its waiting jobs fail; its running ones run on."""
    return BudgetProposal([BudgetEdit(budget_path(path), "close")])


def reopen(path: Budget, share: SomeShare = None) -> BudgetProposal:
    """Open a closed budget again, with its people, and its old share or a new one."""
    return BudgetProposal([BudgetEdit(budget_path(path), "reopen", share)])


def people(
    path: Budget,
    managers: Managers = None,
    members: Members = None,
    no_managers: Annotated[list[str] | None, typer.Option("--no-manager", metavar="USER", help="Remove one.")] = None,
    no_members: Annotated[list[str] | None, typer.Option("--no-member", metavar="USER", help="Remove one.")] = None,
    shares: Annotated[
        list[str] | None,
        typer.Option(
            "--share", metavar="USER=SHARE", help="Their own share of the project. Others have a weight of 1."
        ),
    ] = None,
) -> BudgetProposal:
    """Name a budget's managers and members, and give members their own shares."""
    if not (managers or members or no_managers or no_members or shares):
        raise InputError(
            "Give --manager, --member, --no-manager, --no-member or --share. `rota budget show` lists them."
        )
    if wrong := [each for each in shares or () if "=" not in each]:
        raise InputError(f"--share: write {quote(wrong[0])} as USER=SHARE, like ada=40%.")
    by_user = dict(each.split("=", 1) for each in shares or ())
    roles = managers or (), no_managers or (), members or (), no_members or ()
    edit = BudgetEdit(budget_path(path), "set", None, by_user, *roles)
    return BudgetProposal([edit])


def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="From `rota budget export`, or a cluster file.")],
) -> BudgetProposal:
    """Make the budgets agree with a YAML file. Those that it leaves out are closed."""
    from rota._budgets.document import read_document
    from rota._files.text_file import read_chunks
    from rota._files.yaml_reader import LARGEST_FILE

    text = "".join(read_chunks(file, LARGEST_FILE))
    read_document(text, str(file))  # here too, so that an error names the file
    return BudgetProposal(yaml=text)


def undo(change: Number) -> BudgetProposal:
    """Take a change back, end a temporary one early, or call off a scheduled one."""
    return BudgetProposal(undo=change)


def ask(
    path: Budget,
    share: Annotated[str, typer.Argument(metavar="SHARE", help=f"All that is wanted: {_SHARE}")],
    reason: Reason = "",
    personal: Annotated[bool, typer.Option("--personal", help="Ask for your own share within that project.")] = False,
    start: Start = None,
    until: Until = None,
    length: Length = None,
    as_json: AsJson = False,
) -> None:
    """Ask the manager above for more."""
    if not reason.strip():
        raise InputError("Say why, with --reason.")
    dates = _dated(BudgetProposal(), start, until, length)
    with connect() as client:
        request = client.ask_for_budget(
            budget_path(path), share, reason, personal=personal, start=dates.start, until=dates.until
        )
    if as_json:
        print_json(request)
    note(f"Request {request.id} waits for {listed(request.sent_to)}. If it is granted: {request.summary}")


def grant(request: Number, share: SomeShare = None) -> BudgetProposal:
    """Grant a request, as it was made or with another share or other dates."""
    with connect() as client:
        asked = next((each.ask for each in client.budget_requests(open_only=False) if each.id == request), None)
    if asked is None:
        raise NotFoundError(f"There is no request {request}. See `rota budget requests`.")
    edits = [] if share is None else [BudgetEdit(asked.path, share=share)]
    return BudgetProposal(edits, grant=request, start=asked.start)


def decline(request: Number, reason: Reason = "", as_json: AsJson = False) -> None:
    """Decline a request, or withdraw your own."""
    with connect() as client:
        answered = client.decline_budget_request(request, reason)
    if as_json:
        print_json(answered)
    note(f"Request {answered.id} is {answered.state}.")


def add_commands(app: typer.Typer) -> None:
    app.command("set")(_proposing(set_shares))
    for draft in (create, close, reopen, people, apply):
        app.command()(_proposing(draft))
    app.command()(_proposing(undo, without=("start", "until", "length")))
    app.command()(ask)
    app.command()(_proposing(grant))
    app.command()(decline)


def _proposing(draft: Callable[..., BudgetProposal], without: Collection[str] = ()) -> Callable[..., None]:
    """A command with the arguments of `draft`, and then the flags that every change takes."""

    def command(
        *,
        reason: Reason = "",
        start: Start = None,
        until: Until = None,
        length: Length = None,
        yes: Yes = False,
        dry_run: DryRun = False,
        no_preview: NoPreview = False,
        as_json: AsJson = False,
        **arguments: object,
    ) -> None:
        proposal = _dated(replace(draft(**arguments), reason=reason), start, until, length)
        _propose(proposal, _Manner(yes, dry_run, no_preview, as_json))

    *flags, _ = inspect.signature(command).parameters.values()
    parameters = [*inspect.signature(draft).parameters.values(), *(flag for flag in flags if flag.name not in without)]
    set_parameters(command, parameters)
    command.__name__, command.__doc__ = draft.__name__, draft.__doc__
    return command


def _dated(proposal: BudgetProposal, start: str | None, until: str | None, length: str | None) -> BudgetProposal:
    if until is not None and length is not None:
        raise InputError("Say when it ends with either --until or --for.")
    begins, ends = parsed("--from", start, parse_moment) or proposal.start, parsed("--until", until, parse_moment)
    if (seconds := parsed("--for", length, parse_duration)) is not None:
        ends = max(begins or 0.0, time.time()) + seconds
    return replace(proposal, start=begins, until=ends)


def _propose(proposal: BudgetProposal, manner: _Manner) -> None:
    with connect() as client:
        plan = client.check_budgets(proposal)
        is_news = bool(plan.summary) or proposal.grant is not None
        if is_news and not (manner.dry_run or manner.yes) and (manner.as_json or not sys.stdin.isatty()):
            raise InputError("There is nobody to ask. Add --yes to make the change, or --dry-run to see it.")
        _show(client, proposal, plan, manner, is_final=manner.dry_run or not is_news)
        if manner.dry_run or not is_news:
            note("Nothing was changed." if is_news else "That is so already.")
            return
        if not (manner.yes or is_agreed()):
            raise RotaError("Nothing was changed.")
        change = client.change_budgets(replace(proposal, expected=plan.id))
    if manner.as_json:
        print_json(change)
    note(f"Change {change.id} is {change_views.state_text(change)}. `rota budget undo {change.id}` takes it back.")


def _show(client: "Client", proposal: BudgetProposal, plan: BudgetPlan, manner: _Manner, is_final: bool) -> None:
    """As JSON, a change that is made is printed in place of its plan."""
    if manner.as_json:
        if is_final:
            print_json({**to_plain(plan), "preview": _preview(client, proposal, plan, manner)})
        return
    change_views.print_plan(plan)
    sys.stdout.flush()
    if preview := _preview(client, proposal, plan, manner):
        from rota._cli.budgets.preview_views import print_preview

        print_line()
        print_preview(preview)
        sys.stdout.flush()


def _preview(client: "Client", proposal: BudgetProposal, plan: BudgetPlan, manner: _Manner) -> "BudgetPreview | None":
    if manner.no_preview or not (plan.shifts or any(move.aspect == Aspect.USER_SHARE for move in plan.moves)):
        return None
    try:
        return client.preview_budgets(proposal)
    except RotaError as error:
        note(f"There is no preview. {error}")
        return None
