import pytest

from rota._errors import InputError
from rota._files.scenario import read_scenario
from rota._model.units import DAY, HOUR
from rota._scheduler.policies import POLICIES
from rota._simulator.trial import Trial


@pytest.fixture
def busy(control):
    """Project a has had the cluster for a day and holds it still. Then come a promise to b, and two more jobs."""
    job = control.submit(gpus=8)
    control.pass_time(DAY)
    control.end(job)
    control.submit(gpus=8, min_runtime=2 * HOUR, time_limit=9 * HOUR)
    control.pass_time(HOUR)
    control.submit(gpus=8, project="b")
    control.submit(gpus=8)
    control.submit(gpus=8, project="b", after=[3])


def starts(folder, policy: str = "rota") -> dict[str, float]:
    trial = Trial(read_scenario(folder), policy)
    trial.run()
    assert all(work.ended is not None for work in trial.work)
    return {attempt.work.name: attempt.start for attempt in reversed(trial.simulation.attempts)}


def test_a_simulation_opens_with_the_servers_standings_and_order(control, busy, export):
    live = control.controller.scheduler()
    simulated = Trial(read_scenario(export(now=True)[0])).simulation.scheduler
    assert simulated.budgets() == live.budgets(control.now)
    assert [job + 1 for job in simulated.queue_order()] == live.queue_order()


def test_running_jobs_carry_on_and_promises_are_kept(busy, export):
    began = starts(export(now=True)[0])
    assert (began["2"], began["3"]) == (-HOUR, HOUR + 30)


def test_past_use_decides_the_order_under_rota_and_not_under_fifo(busy, export):
    folder, _ = export(now=True)
    by_standing, by_arrival = starts(folder), starts(folder, policy="fifo")
    assert by_standing["5"] < by_standing["4"]
    assert by_arrival["4"] < by_arrival["5"]


def test_a_changed_share_counts_from_now_and_leaves_the_past_as_it_was(busy, export):
    scheduler = Trial(read_scenario(export(now=True)[0], ["budgets.a.share=3"])).simulation.scheduler
    assert [scheduler.budgets(at)[0].allocated for at in (0, HOUR)] == [25 * 4, 25 * 4 + 6]


@pytest.mark.parametrize("policy", POLICIES)
def test_every_policy_can_take_over(control, export, policy):
    control.submit(gpus=4)
    control.submit(gpus=4, min_runtime=0)
    control.submit(gpus=4, project="b")
    control.submit(gpus=4, project="b")
    control.cancel(1)
    assert starts(export(now=True)[0], policy=policy).keys() == set("1234")


def test_rows_can_be_added_for_jobs_still_to_come(busy, export):
    folder, _ = export(now=True)
    header, *rows = (folder / "jobs.csv").read_text().splitlines()
    new = {"id": "new", "submit": DAY, "project": "b", "user": "bo", "gpus": 1, "duration": 60}
    new |= {"min_runtime": 60, "resumable": "true"}
    row = ",".join(str(new.get(column, "")) for column in header.split(","))
    (folder / "jobs.csv").write_text("\n".join([header, row, *rows]))
    assert starts(folder)["new"] == DAY


def test_exporting_the_history_again_removes_the_state(busy, export):
    export(now=True)
    assert read_scenario(export()[0]).opening is None


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("state.json", '"version": 1', '"version": 2', "Upgrade Rota"),
        ("state.json", '"version": 1,', "", "not written by"),
        ("state.json", "{", "[", "not JSON"),
        ("state.json", '"attempts": 1', '"attempts": "many"', r"state\.jobs\.0\.attempts"),
        ("state.json", '"attempts": 1', '"attempts": 1, "tries": 1', "tries"),
        ("state.json", '"pledged"', '"sworn"', "job 3: its reason"),
        ("jobs.csv", "\n4,0,", "\nfour,0,", "job 4: jobs.csv has no such id"),
        ("jobs.csv", "\n4,0,", "\n4,9,", "submit in jobs.csv must be 0"),
        ("jobs.csv", "\n2,0,a,ada,8,", "\n2,0,a,ada,4,", "cannot change"),
        ("cluster.yaml", "n0", "other", "GPUs of n0 that cluster.yaml lacks"),
    ],
)
def test_files_that_disagree_are_refused_with_the_cause(busy, export, file, old, new, message):
    folder, _ = export(now=True)
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new, 1))
    with pytest.raises(InputError, match=message):
        Trial(read_scenario(folder))
