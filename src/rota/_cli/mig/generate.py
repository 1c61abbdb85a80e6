"""`rota mig generate`."""

import re
import sys
from pathlib import Path
from typing import Annotated

import typer

from rota._cli.common import AsJson, parsed, whole_number
from rota._cli.terminal import note, print_json
from rota._errors import InputError, quote
from rota._model.units import counted, parse_duration


def generate(
    count: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="How many tasks.")] = 30,
    mix: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="poor_, mixed_ or good_, then narrow or wide; rl_poor, rl_good or rl_extreme. Or the percentage of "
            "tasks that scale well up to each size, such as 1=40,4=10,7=50.",
        ),
    ] = "mixed_wide",
    memory_bound: Annotated[
        int | None,
        typer.Option(metavar="PERCENT", parser=whole_number, help="How many speed up more than linearly at first."),
    ] = None,
    seconds: Annotated[
        str | None, typer.Option(metavar="LEAST-MOST", help="A task's time on one slice, such as 1-100 or 5m-2h.")
    ] = None,
    gpu: Annotated[str, typer.Option(metavar="MODEL", help="The GPU whose sizes get a time.")] = "A100",
    seed: Annotated[int, typer.Option(metavar="N", parser=whole_number, help="The same seed gives the same.")] = 1,
    out: Annotated[str | None, typer.Option(metavar="TASKS.csv", help="A new file to write, and not print.")] = None,
    as_json: AsJson = False,
) -> None:
    """Make up a table of tasks, to try the planners on."""
    from rota._mig.own_mixes import generate_checked
    from rota._model.geometry import find_geometry

    if as_json and out is not None:
        raise InputError("--out writes a table, and --json prints. Use one of them.")
    shares = _shares(mix) if "=" in mix else mix
    batch = generate_checked(
        count, shares, find_geometry(gpu), seed, memory_bound, parsed("--seconds", seconds, _range)
    )
    if as_json:
        print_json([{str(size): time for size, time in times.items()} for times in batch])
    elif out is None:
        sys.stdout.write(_table(batch))
    else:
        _write_new(out, _table(batch))
        note(f"Wrote {counted(count, 'task')} to {out}.")


def _shares(text: str) -> dict[int, int]:
    shares: dict[int, int] = {}
    for part in text.split(","):
        if not (found := re.fullmatch(r"\s*([0-9]{1,9})\s*=\s*([0-9]{1,9})\s*%?\s*", part)):
            raise InputError(f"--mix: {quote(part)} is not a size and a whole percentage, such as 7=50.")
        if int(found[1]) in shares:
            raise InputError(f"--mix: size {found[1]} is given twice.")
        shares[int(found[1])] = int(found[2])
    return shares


def _range(text: str) -> tuple[float, float]:
    ends = text.split("-")
    if len(ends) > 2 or not all(end.strip() for end in ends):
        raise InputError(f"{quote(text)} is not a range, such as 1-100 or 5m-2h.")
    times = [float(end) if re.fullmatch(r"\s*[0-9]*\.?[0-9]+\s*", end) else parse_duration(end) for end in ends]
    return times[0], times[-1]


def _table(batch: list[dict[int, float]]) -> str:
    digits = len(str(len(batch)))
    rows = [["task", *map(str, batch[0])]]
    rows += ([f"task{at:0{digits}}", *(f"{time:.4f}" for time in times.values())] for at, times in enumerate(batch, 1))
    return "".join(",".join(row) + "\n" for row in rows)


def _write_new(path: str, text: str) -> None:
    try:
        with Path(path).open("x", encoding="utf-8") as file:  # one that is there may have taken hours to measure
            file.write(text)
    except FileExistsError:
        raise InputError(f"{path} exists already. Remove it, or name another file.") from None
    except OSError as error:
        raise InputError(f"{path} cannot be written: {error.strerror}.") from None
