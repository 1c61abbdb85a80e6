"""The map and the ensembles' page, in Chromium."""

import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.live import Live, held_until
from tests.support.runs import PATIENCE

CLUSTER = """\
name: lab
topology: [rack]
nodes:
  - {names: "a[1-2]", gpus: 4, labels: {rack: "r/1"}}
  - {names: "b[001-140]", gpus: 1, labels: {rack: r2}}
budgets: {language: {share: 1}, vision: {share: 1}}
"""
BY_HAND = """\
import rota._client.ensembles  # or a busy machine spends on this the seconds that the last report is allowed
import rota.ensemble
for asked in False, True:
    with rota.ensemble.Executor(1, report=asked) as executor:
        list(executor.map(abs, range(7)))
"""
MARKUP = "<img src=x id=planted>"


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    with Live(tmp_path_factory.mktemp("site")) as site:
        site.up(CLUSTER)
        yield site


def test_the_map_leads_from_racks_to_a_node_and_its_job_by_keyboard(site, visitor):
    site.client.drain("a1", reason=MARKUP)
    job = site.submit(*held_until("never"), gpus=4, nodes=1, name=MARKUP)
    page = visitor.sign_in(site, path="/map")
    expect(page.get_by_role("row", name="a1")).to_contain_text(MARKUP)
    rack = page.get_by_role("link", name="rack r/1")
    expect(rack).to_contain_text("1 node out")
    rack.press("Enter")

    page.get_by_role("button", name="a1: Drained").press("ArrowDown")
    expect(page.get_by_role("button", name=f"a2: Job {job} of vision: 4 of 4 GPUs.")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_role("region", name="a2").get_by_role("link", name=MARKUP)).to_have_attribute(
        "href", f"#/jobs/{job}"
    )
    expect(page.locator(".node .cell.held")).to_have_text(["Vi"] * 4)
    page.get_by_role("region", name="GPUs by project").get_by_role("button", name="vision").press("Enter")
    expect(page.locator(".node .cell.dim")).to_have_count(4)
    expect(page.locator("#planted")).to_have_count(0)


def test_ensembles_are_followed_in_a_job_and_by_hand_only_when_asked(site, visitor):
    visitor.hurry()
    page = visitor.sign_in(site, path="/ensembles")
    expect(page.get_by_text("No ensemble has run")).to_be_visible()
    site.write(MARKUP, "true\nfalse\nuntil [ -e go ]; do sleep 0.1; done\n")
    job = site.submit(*site.program, "ensemble", "run", MARKUP, "--no-journal", "--workers", "1")
    subprocess.run([sys.executable, site.write("by_hand.py", BY_HAND)], env=site.env, check=True, timeout=PATIENCE)

    inside = page.get_by_role("region", name=MARKUP)
    expect(inside.locator("dd").nth(2)).to_have_text("1")
    expect(inside.get_by_role("img")).to_have_accessible_name("2 of 3 tasks ended")
    expect(inside.get_by_role("link", name=f"job {job}")).to_be_visible()
    expect(page.get_by_role("region", name="by_hand.py").get_by_role("img")).to_have_accessible_name(
        "7 of 7 tasks ended"
    )
    site.write("go")
    expect(inside).to_contain_text("finished with failures")
    expect(page.locator(".ensemble")).to_have_count(2)
