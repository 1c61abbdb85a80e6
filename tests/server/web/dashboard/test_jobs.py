"""Signing in, the overview, the queue and a job's page, in Chromium."""

import re

import pytest
from playwright.sync_api import expect

import rota
from tests.support.live import Live, held_until
from tests.support.people import OWNER, SHARED_ACCOUNT, add_user, api, open_folder
from tests.support.runs import PATIENCE, bash, until

CLUSTER = """\
name: lab
nodes: [{names: "n[1-2]", gpus: 4, gpu_type: H100}]
budgets: {language: {share: 1}, vision: {share: 1}}
policy: {lookback: 1m, default_grace: 0s, express_gpus: 0}
monitoring: {sample_every: 1s, idle_after: 2s, startup: 0s}
"""
MARKUP = "</a><img src=x id=planted><script>alert(1)</script>=1+1"


@pytest.fixture(scope="module")
def site(browser, tmp_path_factory):
    with Live(tmp_path_factory.mktemp("site")) as site, open_folder() as site.folder:
        site.up(CLUSTER)
        with api(site) as http:
            http.post(f"/users/{OWNER}", json=SHARED_ACCOUNT).raise_for_status()
        site.ada = add_user(site, "ada", project="language")
        yield site


@pytest.fixture(autouse=True)
def _leave_no_job(site):
    yield
    site.clear_queue()


def submit(site, *command, **fields):
    """With none of the tester's variables, as the job may run as another account."""
    request = rota.JobRequest(command, **{"project": "vision", "folder": str(site.folder), **fields})
    return site.client.submit(request, clean_env=True).id


def part(page, name):
    return page.get_by_role("region", name=name, exact=True)


def test_the_link_of_rota_web_signs_in_once_and_leaves_no_secret_in_the_address(site, visitor):
    visitor.tolerate("status of 401")
    link, page = site("web", "--print").stdout.strip(), visitor.page
    page.goto(link)
    expect(part(page, "Availability")).to_contain_text("100%")
    expect(part(page, "Utilisation")).to_contain_text("unknown")
    assert (page.url, visitor.context.cookies()) == (f"{visitor.origin}/#/", [])
    page.reload()
    page.get_by_role("button", name="Sign out").click()
    expect(page.get_by_label("Token")).to_be_focused()
    page.goto(link)
    expect(page.get_by_role("alert")).to_contain_text("has been used")


def test_a_pasted_token_signs_in_by_keyboard_until_it_is_revoked(site, visitor):
    visitor.tolerate("status of 401")
    with api(site, site.ada) as http:
        made = http.post("/tokens", json={}).json()
        page = visitor.go("/queue")
        page.get_by_label("Token").fill("rota_wrong")
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text("not one that this server has made")
        page.get_by_label("Token").fill(made["secret"])
        page.keyboard.press("Enter")
        expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
        assert made["secret"] not in page.evaluate("JSON.stringify(localStorage)")
        http.post(f"/tokens/{made['token']['id']}/revoke").raise_for_status()
    page.get_by_role("link", name="Overview").click()
    expect(page.get_by_role("alert")).to_contain_text("revoked")


def test_logs_are_followed_by_rank_as_a_terminal_shows_them_until_the_job_is_cancelled(site, visitor):
    later = r"printf '31mred\033[0m\n 10%%\r100%%\r\n\033]0;title\007rank %s\n' $ROTA_NODE_RANK; sleep 60"
    job = submit(site, *bash(rf"printf 'ready\n\033['; until [ -e go ]; do sleep 0.05; done; {later}"), gpus=8, nodes=2)
    page = visitor.sign_in(site, path=f"/jobs/{job}")
    lines = page.locator(".lines > div:not(:empty)")
    expect(lines).to_have_text(["ready"])
    site.write("go")
    expect(lines).to_have_text(["ready", "red", "100%", "rank 0"])
    expect(lines.get_by_text("red", exact=True)).to_have_css("color", "rgb(255, 138, 152)")
    page.get_by_label("Rank", exact=True).select_option("1")
    expect(lines.last).to_have_text("rank 1")
    page.get_by_role("button", name="Cancel job").click()
    page.get_by_role("button", name="Cancel the job").click()
    expect(page.get_by_role("heading", level=1)).to_contain_text("cancelled")
    expect(part(page, "Output")).to_contain_text("complete")
    assert site.client.job(job).state == "cancelled"


def test_a_huge_log_opens_at_its_end_keeps_the_reader_s_place_and_can_be_downloaded_whole(site, visitor):
    visitor.hurry()
    site.client.wait(job := submit(site, "seq", "1000000"), PATIENCE)
    page = visitor.sign_in(site, path=f"/jobs/{job}")
    expect(page.locator(".lines > div:not(:empty)").last).to_have_text("1000000")
    assert page.locator(".lines > div").count() < 5000
    expect(page.locator(".earlier")).to_contain_text("Earlier output is not shown")
    page.locator(".lines > div").nth(9).select_text()
    page.get_by_role("log").evaluate("(log) => log.scrollTop = 500")
    selected = page.evaluate("String(getSelection())")
    page.evaluate("document.querySelector('h1').firstChild.data = 'stale'")
    expect(page.get_by_role("heading", level=1)).to_have_text("seq completed")  # so the page has been updated
    assert page.get_by_role("log").evaluate("(log) => [log.scrollTop, String(getSelection())]") == [500, selected]
    assert selected.strip().isdigit()
    with page.expect_download() as download:
        page.locator("button", has_text="Download").click()
    assert download.value.path().read_text() == site.log(job)


def test_a_preemption_is_explained_with_the_job_and_the_numbers(site, visitor):
    victim = submit(site, *held_until("never"), gpus=8, nodes=2, min_runtime=1, resumable=False)
    site.until_ready(victim)
    claimant = submit(site, "sleep", "60", gpus=4, project="language", min_runtime=1)
    until(lambda: site.client.job(victim).attempts[0].ended_at)
    reason = site.client.job(victim).attempts[0].stop_reason
    page = visitor.sign_in(site, path=f"/jobs/{victim}")
    explained = part(page, "Why it was preempted")
    expect(explained).to_contain_text(reason.text)
    expect(explained.locator(".comparison b")).to_have_text(re.findall(r" at ([\d.]+)", reason.text))
    expect(page.get_by_role("listitem", name="Attempt 1: protected, 1s")).to_be_visible()
    explained.get_by_role("link", name=f"job {claimant}").click()
    expect(page.get_by_role("heading", level=1)).to_have_text("sleep running")


def test_the_queue_is_in_the_server_s_order_and_updates_without_disturbing_the_user(site, visitor):
    visitor.hurry()
    submit(site, "sleep", "60", gpus=8, nodes=2, min_runtime=60)
    for number in range(51):
        submit(site, "true", gpus=4, name=f"lr-{number}", priority=number % 3)
    waiting = [job for job in site.client.queue() if job.state == "queued"]
    page = visitor.sign_in(site, path="/queue")
    names = page.locator(".job-link a")
    expect(names).to_have_text([f"{job.name} #{job.id}" for job in waiting[:50]])
    expect(page.locator("tbody tr").first).to_contain_text(re.compile(r"in (\d+s|1m)"))
    page.get_by_role("button", name="Next").click()
    expect(names).to_have_text([f"{waiting[50].name} #{waiting[50].id}"])
    page.keyboard.type("/lr-5")
    expect(names).to_have_text([re.compile("lr-5 "), re.compile("lr-50 ")])
    submit(site, "true", gpus=4, name="lr-51")
    expect(names).to_have_count(3)
    page.keyboard.type("1")
    expect(page.get_by_label("Name")).to_have_value("lr-51")
    expect(names).to_have_count(1)


def test_a_waiting_job_s_page_says_what_would_start_it_sooner(site, visitor):
    submit(site, "sleep", "600", gpus=6, nodes=2, min_runtime=3600, time_limit=3600)
    page = visitor.sign_in(site, path=f"/jobs/{submit(site, 'true', gpus=2, min_runtime=3600)}")
    page.get_by_role("button", name="What would start it sooner?").click()
    expect(part(page, "Why it waits").get_by_role("status")).to_contain_text(re.compile("--gpus 1.*start at once"))


def test_an_attempt_that_was_requeued_is_not_called_preempted(site, visitor):
    job = submit(site, "sleep", "60")
    site.client.requeue(job, hold=True)
    page = visitor.sign_in(site, path=f"/jobs/{job}")
    expect(part(page, "Attempts").locator(".badge")).to_have_text("requeued")


def test_markup_in_names_commands_labels_and_logs_stays_text(site, visitor):
    job = submit(site, "sh", "-c", 'echo "$0"; sleep 60', MARKUP, name=MARKUP, labels={"note": MARKUP})
    page = visitor.sign_in(site, path=f"/jobs/{job}")
    for where in (page.get_by_role("heading", level=1), page.locator(".command"), page.get_by_role("log")):
        expect(where).to_contain_text(MARKUP)
    assert page.locator("#planted, main script").count() == 0
    page.get_by_role("link", name=f"note={MARKUP}").click()
    expect(page.locator(".job-link a")).to_have_text(f"{MARKUP} #{job}")
    assert page.locator("#planted, main script").count() == 0


def test_the_owner_sees_unused_gpus_and_another_user_no_command_output_or_way_to_cancel(site, visitor):
    job = submit(site, *bash('ln -s 0 "$ROTA_RUN_DIR/utilisation"; echo swordfish; sleep 60'), gpus=1, name="idler")
    until(lambda: site.client.job(job).warnings)
    page = visitor.sign_in(site, path=f"/jobs/{job}")
    expect(page.locator(".notice")).to_contain_text("It holds GPUs that it does not use.")
    expect(page.get_by_role("img", name="Utilisation over time")).to_be_visible()
    expect(page.get_by_role("log")).to_have_text("swordfish")
    expect(part(visitor.go("/?period=hour"), "Utilisation")).to_contain_text("hourly means · emulated")
    visitor.sign_in(site, site.ada, f"/jobs/{job}")
    expect(part(page, "Output")).to_contain_text("This output is private")
    assert ("swordfish" in page.content(), page.get_by_role("button", name="Cancel job").count()) == (False, 0)


def test_a_page_says_when_the_server_is_away_and_is_still_signed_in_when_it_returns(site, visitor):
    visitor.hurry()
    visitor.tolerate("net::ERR_", "status of 503")
    page = visitor.sign_in(site, path="/queue")
    expect(page.get_by_role("heading", name="Nothing is waiting")).to_be_visible()
    site("down")
    expect(page.locator("#away")).to_contain_text("The server does not answer")
    site("up", "--detach", "--port", visitor.origin.rpartition(":")[2])
    submit(site, "true", name="afterwards", hold=True)
    expect(page.locator(".job-link")).to_contain_text("afterwards")
    expect(page.locator("#away")).to_be_hidden()


def test_a_page_over_a_limit_says_so_and_keeps_what_it_shows(site, visitor):
    visitor.hurry()
    visitor.tolerate("status of 429")
    submit(site, "true", name="shown", hold=True)
    page = visitor.sign_in(site, path="/queue")
    expect(shown := page.locator(".job-link", has_text="shown")).to_be_visible()
    refusal = {"error": {"code": "too_many", "message": "ada is over the limit."}}
    page.route("**/api/v1/queue*", lambda asked: asked.fulfill(status=429, headers={"Retry-After": "9"}, json=refusal))
    expect(page.locator("#away")).to_contain_text("ada is over the limit.")
    expect(shown).to_be_visible()
    page.unroute_all(behavior="ignoreErrors")
    expect(page.locator("#away")).to_be_hidden()
