"""`rota doctor`."""

from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson
from rota._cli.terminal import Style, Styled, print_json, print_labelled, print_line
from rota._doctor import CHECKS, examine
from rota._doctor.findings import Finding, Report, Status
from rota._home import Home
from rota._model.units import counted

_STYLES = {Status.OK: Style.GREEN, Status.NOTE: Style.YELLOW, Status.PROBLEM: Style.RED}
_STATUS_WIDTH, _NAME_WIDTH = max(map(len, Status)), max(len(check.name) for check in CHECKS)


def doctor(
    config: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Check this cluster file, in place of the one in force.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check this machine's set-up, and say how to fix it.

    It changes nothing, and starts no server. It exits 1 if it finds a problem; a note is none.
    """
    findings = []
    for finding in examine(Home.locate(), config):
        findings.append(finding)
        if not as_json:
            _show(finding)
    problems = sum(finding.status is Status.PROBLEM for finding in findings)
    if as_json:
        print_json(Report(not problems, tuple(findings)))
    else:
        print_line()
        print_line(f"Found {counted(problems, 'problem')}." if problems else "Found no problem.", Style.BOLD)
    raise typer.Exit(1 if problems else 0)


def _show(finding: Finding) -> None:
    label = f"{finding.status:{_STATUS_WIDTH}}  {finding.check:{_NAME_WIDTH}}  "
    for line in finding.message.split("\n"):  # a file may have several faults
        print_labelled(Styled(label, _STYLES[finding.status]), line)
    if finding.fix:
        print_labelled(Styled(f"{'fix':>{len(label) - 2}}  ", Style.DIM), finding.fix)
