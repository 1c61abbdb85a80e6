"""The budget pages in Chromium. The tests share a server, so each changes budgets of its own."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.browser import Visitor
from tests.support.live import Live
from tests.support.people import add_user, api
from tests.support.runs import PATIENCE

CLUSTER = """\
name: lab
nodes:
  - {names: n1, gpus: 4, gpu_type: H100}
budgets:
  language: {share: 2, children: {pretrain: {share: 3}, evals: {share: 1}}}
  vision: {share: 1, children: {video: {share: 1}, stills: {share: 1}}}
  speech: {share: 1, children: {asr: {share: 1}, tts: {share: 1}}}
"""
USERS = {
    "lead": {"manages": ["language", "speech"]},
    "vision-lead": {"manages": ["vision"]},
    "researcher": {"project": "vision/video"},
    "colleague": {"project": "vision/video"},
    "writer": {"project": "language/pretrain"},
    "reader": {"project": "language/pretrain"},
}
OWN_YAML = "version: 1\nwithin: vision\nbudgets: {video: 1, stills: {share: 1, members: [colleague]}}"
MARKUP = "<img src=x onerror=alert(1)><b>bold</b>"


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    with Live(tmp_path_factory.mktemp("budget-pages")) as live:
        live.up(CLUSTER)
        jobs = [live.submit("true", project=f"language/{name}", gpus=4) for name in ("pretrain", "evals")]
        for job in jobs:
            live.client.wait(job, PATIENCE)
        live.tokens = {name: add_user(live, name, **roles) for name, roles in USERS.items()}
        yield live


def branch(site, path):
    with api(site) as http:
        return next(each for each in http.get("/budgets/tree").json()["branches"] if each["path"] == path)


def part(site, path):
    return pytest.approx(branch(site, path)["portion"]["of_parent"], abs=1e-4)


def press(within, name):
    within.get_by_role("button", name=name, exact=True).click()


def confirm(page, action):
    """Playwright waits for the button to be enabled, which is when the preview has come."""
    press(page.get_by_role("dialog"), action)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_manager_changes_a_share_by_keyboard_after_its_preview_and_undoes_it(site, visitor):
    page = visitor.sign_in(site, site.tokens["lead"], "/budgets")
    page.get_by_role("button", name="Change language/evals").press("Enter")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("spinbutton")).to_be_focused()
    page.keyboard.press("Control+a")
    page.keyboard.type("40\n")
    shares = dialog.get_by_role("table", name="Shares before and after")
    expect(shares.get_by_role("row", name="language/pretrain")).to_contain_text("75% → 60%")
    expect(dialog.get_by_role("table", name="Simulated effects")).to_contain_text("language/evals")
    expect(dialog).to_contain_text("Simulated on 2 jobs")
    assert part(site, "language/evals") == 0.25
    dialog.get_by_role("button", name="Confirm the change").press("Enter")
    expect(page.get_by_role("row", name="Change language/evals")).to_contain_text("40%")
    assert part(site, "language/evals") == 0.4

    visitor.go("/history?path=language/evals")
    page.get_by_role("button", name="Undo change").first.click()
    confirm(page, "Undo it")
    expect(page.get_by_text("undone", exact=True)).to_be_visible()
    assert part(site, "language/evals") == 0.25


def test_a_manager_has_no_controls_outside_their_subtree_and_is_refused_there(site, visitor):
    visitor.tolerate("status of 403")
    page = visitor.sign_in(site, site.tokens["vision-lead"], "/budgets")
    expect(page.get_by_role("button", name=re.compile("^Change "))).to_have_count(2)
    expect(page.get_by_role("button", name="New budget")).to_have_count(0)
    with api(site) as http:
        theirs = http.get("/budgets/yaml", params={"path": "language"}).json()["yaml"]
    greedy, changed = re.subn(r"(evals:\s+\{?share: )[^\s,}]+", r"\g<1>9", theirs)
    assert changed == 1
    press(page, "Apply YAML")
    expect(page.get_by_role("textbox", name="YAML")).to_have_value(re.compile("video"))
    page.get_by_role("textbox", name="YAML").fill(greedy)
    press(page, "Preview")
    expect(page.get_by_role("alert")).to_contain_text("Only a manager of language, or an operator may")
    assert part(site, "language/evals") == 0.25
    page.get_by_role("textbox", name="YAML").fill(OWN_YAML)
    press(page, "Preview")
    confirm(page, "Apply it")
    assert branch(site, "vision/stills")["members"] == ["colleague"]

    page = visitor.go("/budgets/language")
    expect(page.get_by_role("heading", name="Use against allocation")).to_be_visible()
    expect(page.get_by_role("button", name=re.compile("Divide|Close|Change|New|Name|Undo"))).to_have_count(0)


def test_a_request_is_made_and_granted_and_its_markup_stays_text(site, browser, visitor):
    page = visitor.sign_in(site, site.tokens["researcher"], "/requests")
    expect(page.get_by_text("Nobody has asked for more")).to_be_visible()
    press(page, "Ask for more")
    page.get_by_role("spinbutton").fill("70")
    page.get_by_label("Reason").fill(MARKUP)
    confirm(page, "Send the request")
    expect(page.get_by_text("waits for vision-lead")).to_be_visible()
    expect(page.get_by_role("button", name="Grant")).to_have_count(0)

    with Visitor(browser, visitor.origin) as manager:
        desk = manager.sign_in(site, site.tokens["vision-lead"], "/requests")
        expect(desk.locator("blockquote")).to_have_text(MARKUP)
        press(desk, "Grant request 1")
        press(desk, "Preview")
        confirm(desk, "Grant it")
        manager.go("/history?path=vision")
        expect(desk.get_by_text("grants request 1")).to_be_visible()
        expect(desk.locator("blockquote").first).to_have_text(MARKUP)
        expect(desk.locator("main img, blockquote b")).to_have_count(0)
    assert part(site, "vision/video") == 0.7


def test_a_manager_grants_less_of_a_personal_share_than_was_asked_and_withdraws_a_request(site, visitor):
    with api(site, site.tokens["writer"]) as writer, api(site, site.tokens["lead"]) as lead:
        ask = {"path": "language/pretrain", "share": "90%", "reason": "A deadline"}
        theirs = writer.post("/budgets/requests", json=ask | {"personal": True}).raise_for_status().json()["id"]
        own = lead.post("/budgets/requests", json=ask | {"path": "language"}).raise_for_status().json()["id"]
    page = visitor.sign_in(site, site.tokens["lead"], "/requests")
    press(page, f"Grant request {theirs}")
    page.get_by_role("spinbutton").fill("60")
    press(page, "Preview")
    expect(page.get_by_role("dialog")).to_contain_text("writer goes from 50% to 60% of language/pretrain")
    confirm(page, "Grant it")
    press(page, f"Withdraw request {own}")
    confirm(page, "Withdraw it")
    expect(page.get_by_text("withdrawn", exact=True)).to_be_visible()


def test_a_date_that_was_asked_for_cannot_be_cleared_in_a_grant(site, visitor):
    ask = {"path": "vision/video", "share": 9, "reason": "A deadline", "until": 4e9}
    with api(site, site.tokens["researcher"]) as researcher:
        request = researcher.post("/budgets/requests", json=ask).raise_for_status().json()["id"]
        page = visitor.sign_in(site, site.tokens["vision-lead"], "/requests?open=yes")
        press(page, f"Grant request {request}")
        expect(page.locator("input:invalid")).to_have_count(0)
        page.get_by_label("Ends").fill("")
        expect(page.locator("input:invalid")).to_have_attribute("name", "until")
        researcher.post(f"/budgets/requests/{request}/decline", json={"reason": ""}).raise_for_status()


def test_a_request_can_be_granted_though_its_share_is_in_force_by_then(site, visitor):
    with api(site, site.tokens["researcher"]) as researcher, api(site) as owner:
        ask = {"path": "vision/video", "share": 7, "reason": "A deadline"}
        request = researcher.post("/budgets/requests", json=ask).raise_for_status().json()["id"]
        owner.post("/budgets/changes", json={"edits": [{"path": "vision/video", "share": 7}]}).raise_for_status()
    page = visitor.sign_in(site, site.tokens["vision-lead"], "/requests?open=yes")
    press(page, f"Grant request {request}")
    press(page, "Preview")
    expect(page.get_by_role("dialog")).to_contain_text("that is so already")
    confirm(page, "Grant it")
    expect(page.get_by_text("No request is open")).to_be_visible()


def test_a_manager_creates_divides_and_closes_and_a_name_with_markup_stays_text(site, visitor):
    name = "<img src=x onerror=alert(1)>"
    page = visitor.sign_in(site, site.tokens["lead"], "/budgets/speech")
    press(page, "New budget inside")
    page.get_by_role("textbox", name="Name", exact=True).fill(name)
    page.get_by_role("spinbutton").fill("20")
    page.get_by_label("Members").fill("colleague")
    press(page, "Preview")
    expect(page.get_by_role("dialog")).to_contain_text(f"speech/{name} is created")
    confirm(page, "Create it")
    assert branch(site, f"speech/{name}")["members"] == ["colleague"]

    expect(page.get_by_role("link", name=name)).to_be_visible()
    press(page, "Divide")
    page.get_by_label("Unit").select_option("hours")
    page.get_by_label("Share of speech/asr").fill("42")  # of 168 GPU-hours a week
    page.get_by_label("Starts").fill("2099-01-01T09:00")
    press(page, "Preview")
    expect(page.get_by_role("dialog").get_by_role("row", name="speech/asr").first).to_contain_text("40% → 25%")
    confirm(page, "Confirm the change")
    expect(page.get_by_text("scheduled", exact=True)).to_be_visible()
    assert part(site, "speech/asr") == 0.4

    page.get_by_role("link", name=name).click()
    press(page, "Close")
    press(page, "Preview")
    confirm(page, "Close it")
    expect(page.get_by_text("This budget is closed")).to_be_visible()
    expect(page.get_by_role("heading", level=1)).to_contain_text(name)
    expect(page.locator("main img")).to_have_count(0)
    press(page, "Reopen")
    confirm(page, "Reopen it")
    assert part(site, f"speech/{name}") == 0.2


def test_a_manager_gives_a_member_a_share_and_downloads_the_statement(site, visitor):
    page = visitor.sign_in(site, site.tokens["vision-lead"], "/budgets/vision/video")
    press(page, "Members' shares")
    page.get_by_label("Share of researcher").fill("75")
    press(page, "Preview")
    confirm(page, "Confirm the change")
    expect(page.get_by_role("row", name="colleague")).to_contain_text("25%")
    with page.expect_download() as download:
        press(page, "Download the statement (CSV)")
    assert download.value.suggested_filename == "statement-vision-video.csv"
    assert "vision/video" in download.value.path().read_text()
