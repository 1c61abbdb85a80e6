"""Making jobs.csv agree with the budgets and nodes of cluster.yaml, whichever was imported first."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path

from rota._errors import InputError
from rota._files.sections.budgets import budgets_to_dict
from rota._files.spreadsheet import guard_cell, unguard_cell
from rota._files.table_layout import Header
from rota._files.values import parse_count
from rota._import.findings import Findings
from rota._import.folder import JOBS, Folder
from rota._import.job_rows import open_rows, write_rows
from rota._model.cluster import BudgetSpec, ClusterSpec
from rota._model.jobs import Role, Shape
from rota._model.units import listed
from rota._scheduler.admission import Admission

LEFT_OUT = "left-out.csv"  # like jobs.csv. Its jobs return once other nodes or budgets allow

_FREE = "The jobs of a project with a share of 0 are free: they have no minimum runtime."

_Row = tuple[int, list[str]]


def make_jobs_agree(folder: Folder) -> None:
    """Move each job to its account's place in the budgets, and set aside those that could never run."""
    if not (jobs := folder.current(JOBS)):
        return
    header, rows = open_rows(jobs)
    aside = _read_left_out(folder.current(LEFT_OUT), header)
    at = header.position_by_name
    kinds = {_kind(cells, at) for part in (rows, aside) for _, cells in part}
    _add_missing_projects(folder, {project for project, _ in kinds})
    cluster = folder.cluster()
    place_of, fits = _placer(cluster), _fitter(cluster)
    unfunded = {path for path, share in cluster.project_shares().items() if not share}
    if not aside and all(place_of(name) == name and name not in unfunded and fits(size) for name, size in kinds):
        return
    left_out: list[list[str]] = []

    def agreeing() -> Iterator[list[str]]:
        for part in (open_rows(jobs)[1], aside):
            for _, cells in part:
                project, size = _kind(cells, at)
                if not (place := place_of(project)):
                    reason = f"jobs whose project has no budget (now in {LEFT_OUT})"
                elif not fits(size):
                    reason = f"jobs that the nodes can never hold (now in {LEFT_OUT})"
                else:
                    cells[at["project"]] = guard_cell(place)
                    if place in unfunded:
                        cells[at["min_runtime"]] = "0"
                        folder.findings.assume(_FREE, "give it a share, and import the jobs again")
                    yield cells
                    continue
                folder.findings.skip(reason, name=cells[at["id"]])
                left_out.append(cells)

    with folder.put_file(JOBS, keeps_edits=True) as file:
        write_rows(file, header.cells, agreeing(), header.delimiter)
    if left_out or aside:
        with folder.put_file(LEFT_OUT, keeps_edits=True) as file:
            write_rows(file, header.cells, left_out, header.delimiter)


def _kind(cells: list[str], at: dict[str, int]) -> tuple[str, tuple[str, ...]]:
    size = (cells[at["gpus"]], cells[at["nodes"]] if "nodes" in at else "", cells[at["cpus"]] if "cpus" in at else "")
    return unguard_cell(cells[at["project"]].strip()), size


def _read_left_out(path: Path | None, like: Header) -> list[_Row]:
    """With its columns as jobs.csv has them now."""
    if not path:
        return []
    header, rows = open_rows(path)
    name_at = {at: name for name, at in like.position_by_name.items() if not name.startswith("column ")}
    by_text = {cell: at for at, cell in enumerate(header.cells)}
    sources = [
        header.position_by_name.get(name_at.get(at, ""), by_text.get(cell)) for at, cell in enumerate(like.cells)
    ]
    return [(line, ["" if at is None else cells[at] for at in sources]) for line, cells in rows]


def _placer(cluster: ClusterSpec) -> Callable[[str], str | None]:
    shares = cluster.project_shares()
    path_by_name = {path.rpartition("/")[2].casefold(): path for path in reversed(list(shares))}

    @cache
    def place_of(project: str) -> str | None:
        name = project.rpartition("/")[2]
        path = next((path for path in (project, f"{project}/{name}") if path in shares), None)
        return path or path_by_name.get(name.casefold())

    return place_of


def _fitter(cluster: ClusterSpec) -> Callable[[tuple[str, ...]], bool]:
    if not cluster.nodes:
        return lambda _: True
    admission = Admission(cluster)

    @cache
    def fits(size: tuple[str, ...]) -> bool:
        try:
            gpus, nodes, cpus = (parse_count(cell.strip() or "0") for cell in size)
        except InputError:
            return True  # somebody's edit, which `rota simulate` will judge
        with suppress(InputError):
            return bool(admission.settle(Shape((Role(gpus, nodes, cpus=cpus),))))
        return False

    return fits


def _add_missing_projects(folder: Folder, projects: set[str]) -> None:
    if not folder.has_section("budgets") or folder.is_edited("budgets"):
        return
    cluster = folder.cluster()
    known = {path.rpartition("/")[2].casefold() for path in cluster.project_shares()}
    names = {project.rpartition("/")[2] for project in projects}
    missing = {name.casefold(): name for name in sorted(names) if name and name.casefold() not in known}
    if missing:
        budgets = _with_own_children(cluster.budgets, missing, folder.findings)
        if missing:
            budgets += tuple(BudgetSpec(name, _least_share(budgets)) for name in missing.values())
            folder.findings.assume(
                f"Projects that have jobs but no budget get one as large as the smallest at the top: "
                f"{listed(list(missing.values()))}.",
                "edit cluster.yaml",
            )
        folder.put_section("budgets", budgets_to_dict(budgets), guessed="budgets" in folder.manifest.guessed)


def _with_own_children(
    budgets: tuple[BudgetSpec, ...], missing: dict[str, str], findings: Findings
) -> tuple[BudgetSpec, ...]:
    """Only a budget without children runs jobs, so a parent that has some gets a child. Those leave `missing`."""
    changed = []
    for budget in budgets:
        children = _with_own_children(budget.children, missing, findings)
        if children and budget.name.casefold() in missing:
            del missing[budget.name.casefold()]
            children += (BudgetSpec(budget.name, _least_share(children)),)
            findings.assume(
                "A budget with both children and jobs has a child of its own name, as large as its smallest.",
                "edit cluster.yaml",
            )
        changed.append(replace(budget, children=children))
    return tuple(changed)


def _least_share(budgets: tuple[BudgetSpec, ...]) -> float:
    return min((budget.share for budget in budgets if budget.share), default=1.0)
