"""What the kinds of `rota import` share: their flags, and how they report."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rota._cli.terminal import Style, print_fields, print_json, print_line, print_paragraph

if TYPE_CHECKING:
    from rota._import.findings import Example, Findings

DEFAULT_OUT = Path("imported")

File = Annotated[Path, typer.Argument(metavar="FILE", help="The file to read. It may be gzipped.")]
Out = Annotated[Path, typer.Option("--out", metavar="DIR", help="The scenario's folder, which every import adds to.")]
Force = Annotated[bool, typer.Option("--force", help="Replace what you have edited there, and keep a copy.")]
Timezone = Annotated[
    str | None,
    typer.Option(metavar="ZONE", help="Of dates without one, like Europe/Oslo. Default: the folder's, or else UTC."),
]


def print_findings(findings: "Findings", as_json: bool) -> None:
    if as_json:
        print_json(findings)
        return
    print_line(f"Read {findings.source}", Style.BOLD)
    print_fields([(noun, f"{count:,}") for noun, count in findings.read.items()])
    width = len(f"{max((entry.count for entry in findings.skipped), default=0):,}") + 2
    if findings.skipped:
        print_line("Skipped", Style.BOLD)
    for entry in findings.skipped:
        more = ", ..." if entry.count > len(entry.examples) else ""
        examples = f": {', '.join(map(_example, entry.examples))}{more}" if entry.examples else ""
        print_paragraph(f"{entry.count:>{width},}  {entry.reason}{examples}{_flag(entry.flag)}")
    if findings.assumed:
        print_line("Assumed", Style.BOLD)
    for assumption in findings.assumed:
        print_paragraph(f"  - {assumption.text}{_flag(assumption.flag)}")
    print_line()
    for remark in findings.notes:
        print_paragraph(remark)
    if findings.wrote:
        print_paragraph(f"Wrote {', '.join(findings.wrote)}.")


def _example(example: "Example") -> str:
    if example.line and example.name:
        return f"{example.name} (line {example.line})"
    return example.name or f"line {example.line}"


def _flag(flag: str) -> str:
    return f"  [{flag}]" if flag else ""
