"""What the server makes of the reports that ensembles leave in jobs, or send."""

import asyncio
import json
import time
from dataclasses import replace

import pytest

from rota._api.ensembles import EnsembleReport, EnsembleState
from rota._ensemble.journal.report import Progress
from rota._ensemble.telling import teller_for
from rota._errors import InputError
from rota._plain import to_plain
from rota._server.control.loop import ControlLoop
from rota._server.jobs.ensemble_board import STALE_AFTER, EnsembleBoard
from rota._supervisor.monitoring.progress import MOST_REPORTS, keep_reports, read_reports
from rota._supervisor.records import RunFolder
from rota._supervisor.workplace import Workplace

REPORT = EnsembleReport("k", "sweep", EnsembleState.RUNNING, 0, 5, 30, 10, 0, 4, 100, 2.0, 4, 1)


def board_of(control, texts_by_job):
    """As a server that has just started would have it."""
    control.executor.read_ensembles = lambda asked: {
        node: [texts_by_job.get(job, []) for job, _ in own] for node, own in asked.items()
    }

    async def look():
        board = EnsembleBoard(ControlLoop(control.controller))
        await board.page((), None, 0, 100)
        await board._round
        return await board.page((), None, 0, 100)

    return asyncio.run(look()).ensembles


def said(age=0.0, **changes):
    return json.dumps(to_plain(replace(REPORT, at=time.time() - age)) | changes)


def test_a_report_is_judged_by_its_age_and_by_whether_its_job_still_runs(control):
    control.now = time.time()
    control.start()
    fresh, quiet, killed, done = (control.submit(gpus=1) for _ in range(4))
    control.end(killed)
    control.end(done)
    found = board_of(
        control, {fresh: [said()], quiet: [said(STALE_AFTER + 1)], killed: [said()], done: [said(state="finished")]}
    )
    assert {each.job: (each.state, each.time_left) for each in found} == {
        fresh: ("running", 30),
        quiet: ("stale", None),
        killed: ("stopped", None),
        done: ("finished", None),
    }
    assert {(each.user, each.project) for each in found} == {("ada", "a")}


def test_whatever_else_a_job_leaves_in_place_of_a_report_is_passed_over(control):
    control.start()
    junk = ["", "[]", "{}", "[" * 4000, said(failed="3"), said(rate=float("nan")), said(name="a\nb"), said(state=[])]
    found = board_of(control, {control.submit(): [*junk, said(format=2), said(key="good", unknown=1)]})
    assert [each.report.key for each in found] == ["good"]


def test_reports_that_are_sent_are_checked_and_kept_apart_by_user():
    board = EnsembleBoard(None)
    assert board.hear("ada", REPORT).state == "running"  # whatever its machine's clock says
    assert board.hear("ada", REPORT).id != board.hear("bob", REPORT).id
    with pytest.raises(InputError, match="must be from 0"):
        board.hear("ada", replace(REPORT, failed=-1))


def test_a_job_keeps_its_latest_reports_and_never_loses_that_of_a_running_ensemble(tmp_path, monkeypatch):
    run, workplace = RunFolder(tmp_path), Workplace(tmp_path / "workplace")
    workplace.create(None)
    monkeypatch.setenv("ROTA_RUN_DIR", str(workplace.marks))
    teller_for("long", 1, asked=False).tell("running", Progress(), 0, None)
    for number in range(MOST_REPORTS + 3):
        teller_for(f"short{number}", 1, asked=False).tell("finished", Progress(succeeded=1), 0, 1)
    keep_reports(run, workplace)
    assert workplace.remove()
    names = [json.loads(text)["name"] for text in read_reports(run)]
    assert (len(names), names[0], f"short{MOST_REPORTS + 2}" in names) == (MOST_REPORTS, "long", True)
    teller_for("late", 1, asked=False).tell("running", Progress(), 0, None)  # with nowhere to leave it
