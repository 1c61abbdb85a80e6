import re
from pathlib import Path

import pytest

from rota._errors import InputError
from rota._import.hindsight import Replay
from rota._import.job_readers.slurm_jobs import COMMAND
from rota._report.hindsight import render_hindsight
from tests.support.sites import Site, sacct

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs" / "reference" / "importing.md").read_text()
HOUR = 3600
# On one node, b really waited for all ten hours of a.
TWO_TEAMS = sacct(("a", 8, 0, 0, 10), ("<b>", 4, 1, 10, 11))


@pytest.fixture
def site(tmp_path):
    site = Site(tmp_path)
    site.add("nodes", "NodeName=n Gres=gpu:8\n")
    site.add("budgets", "Account|Share\na|1\n<b>|1\n")
    return site


def replay(site, *overrides, policy="rota"):
    prepared = Replay(site.folder, policy, overrides)
    prepared.trial.run()
    return prepared.compare()


def test_a_policy_that_does_what_was_recorded_gives_the_same_figures(site):
    site.add("sacct", TWO_TEAMS)
    result = replay(site, policy="fifo")
    assert all(line.recorded == line.simulated for line in (result.total, *result.teams, *result.sizes))
    assert (result.total.recorded.wait.max, result.total.recorded.gpu_hours) == (9 * HOUR, 84)
    assert [line.name for line in result.sizes] == ["2-4 GPUs", "5-8 GPUs"]


@pytest.mark.parametrize("order", [("sacct", "topology"), ("topology", "sacct")])
def test_only_the_guess_of_the_nodes_that_stands_is_told(tmp_path, order):
    site, texts = Site(tmp_path), {"sacct": TWO_TEAMS, "topology": "SwitchName=a Nodes=n1\nSwitchName=b Nodes=n2\n"}
    for kind in order:
        site.add(kind, texts[kind])
    guesses = [each.text for each in replay(site).assumed if "rota import nodes" in each.flag]
    assert guesses == ["The nodes are the 2 of the topology, with 8 GPUs each."]
    with pytest.raises(InputError, match="already has nodes"):
        site.add("sacct", TWO_TEAMS, gpus="64")


def test_a_preempted_job_is_charged_its_delay_though_it_never_waited(site):
    site.add("sacct", TWO_TEAMS, min_runtime="2h")
    a, b = replay(site).teams
    assert (b.simulated.wait.max, b.sooner) == (HOUR + 30, 1)
    assert (a.simulated.wait.max, a.simulated.delay.max, a.later) == (0, HOUR + 30 + 120, 1)
    assert (a.simulated.preemptions, a.recorded.preemptions) == (1, 0)
    assert a.simulated.gpu_hours == pytest.approx(8 * (10 - 150 / HOUR), abs=0.001)


def test_a_job_that_cannot_resume_loses_its_work_and_counts_as_later(site):
    site.add("sacct", TWO_TEAMS, min_runtime="2h", resume=False)
    a = replay(site).teams[0]
    assert (a.simulated.cut_short, a.simulated.gpu_hours, a.later, a.sooner) == (1, 0, 1, 0)


def test_a_job_that_starts_after_the_records_end_has_its_whole_wait(site):
    site.add("sacct", sacct(*[("a", 8, 0, 0, 2)] * 3))
    result = replay(site, policy="fifo")
    assert (result.total.simulated.wait.max, result.total.simulated.gpu_hours) == (4 * HOUR, 16)
    assert result.total.simulated.unstarted == 2
    assert any("24 GPUs in use at once" in caution for caution in result.cautions)


def test_an_early_end_cuts_both_sides_alike(site):
    site.add("sacct", TWO_TEAMS)
    total = replay(site, "simulation.until=5h", policy="fifo").total
    assert total.recorded == total.simulated
    assert (total.recorded.wait.max, total.recorded.unstarted, total.recorded.gpu_hours) == (4 * HOUR, 1, 40)


def test_guesses_are_listed_only_until_they_are_replaced(tmp_path):
    site = Site(tmp_path)
    site.add("sacct", TWO_TEAMS)
    assert "The cluster is 1 node" in render_hindsight(replay(site))
    site.add("nodes", "NodeName=n Gres=gpu:8\n")
    page = render_hindsight(replay(site))
    assert "The cluster is" not in page
    assert "minimum runtime" in page
    assert "&lt;b&gt;" in page
    assert "<b>" not in page


def test_jobs_without_starts_are_refused(site):
    site.add("csv", "id,submit,gpus,duration\n1,0,1,60\n")
    with pytest.raises(InputError, match="without start times"):
        replay(site)


def test_the_page_gives_the_sacct_command_that_the_importer_asks_for():
    assert COMMAND in re.sub(r" \\\n +", " ", PAGE)
