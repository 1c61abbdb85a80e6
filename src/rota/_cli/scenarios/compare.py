"""`rota compare`."""

import sys
from typing import Annotated

import typer

from rota._cli.common import AsJson, whole_number
from rota._cli.progress import progress_bar
from rota._cli.scenarios.simulate import Overrides, ScenarioFolder
from rota._cli.terminal import note, print_json
from rota._errors import InputError
from rota._model.units import counted


def compare(
    folder: ScenarioFolder,
    policies: Annotated[
        list[str] | None,
        typer.Option("--policy", metavar="NAME", help="A policy to try. Repeat it, or list several with commas."),
    ] = None,
    sweeps: Annotated[
        list[str] | None,
        typer.Option("--vary", metavar="KEY=A,B", help="Values to try, like policy.lookback=1d,3d. May be repeated."),
    ] = None,
    overrides: Overrides = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", parser=whole_number, help="Simulations at a time. By default, one for each core."),
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Simulate a scenario under several policies or settings.

    Every combination of --policy and --vary is tried. With neither, all the policies are.
    """
    from rota._cli.scenarios.figure_views import comparison_notes, print_comparison
    from rota._measures.saved import SUMMARY_VERSION
    from rota._scheduler.policies import DEFAULT_POLICY, POLICIES
    from rota._simulator.comparison import plan_variants, run_variants, usable_cores

    if workers is not None and workers < 1:
        raise InputError(f"--workers: {workers} is too few. Give 1 or more.")
    names = [name.strip() for text in policies or () for name in text.split(",")]
    names = names or ([DEFAULT_POLICY] if sweeps else list(POLICIES))
    variants = plan_variants(folder, names, sweeps or (), overrides or ())
    with progress_bar(f"Simulating {counted(len(variants), 'variant')}") as on_progress:
        summaries = run_variants(variants, workers or usable_cores(), on_progress)
    if as_json:
        results = [
            {"policy": variant.policy, "varied": variant.varied, "summary": summary}
            for variant, summary in zip(variants, summaries, strict=True)
        ]
        print_json({"version": SUMMARY_VERSION, "simulated": True, "variants": results})
    else:
        print_comparison(variants, summaries)
    sys.stdout.flush()  # so that the remarks follow the tables, even in a log
    for remark in comparison_notes(variants, summaries):
        note(remark)
