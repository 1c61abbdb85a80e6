"""Real jobs, whose owner is told through a real mail server and a real webhook."""

import json

import pytest

from tests.support.live import CLUSTER
from tests.support.mailboxes import HOOK_PATH, PASSWORD, MailServer, Webhook
from tests.support.people import OWNER
from tests.support.runs import until

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")

AWKWARD = "=?utf-8?q?x=0D=0ABcc:_b@lab.test?= <!here>"


def test_notices_are_set_up_tried_and_sent_even_after_a_crash(live):
    live.up()
    run = ("run", "--project", "vision", "--detach")
    assert "sends no notices" in live.refused(*run, "--notify", "fail", "--", "true")
    with MailServer(live.root) as mail, Webhook(live.root) as hook:
        notices = json.dumps({"email": mail.settings, "chat": hook.settings, "interval": "1s"})
        change = live("config", "apply", "--yes", live.write("cluster.yaml", f"{CLUSTER}notices: {notices}"))
        assert "email is added" in change.stdout
        assert live("notify", "test").stdout == f"email: sent to {OWNER}@lab.test.\nchat: sent to the webhook.\n"

        hook.status = 503
        live(*run, "--notify", "fail,email,chat", "--name", AWKWARD, "--", "bash", "-c", "echo hunter2; exit 3")
        until(lambda: len(mail.messages) == 2 and len(hook.paths) > 1)  # a dead webhook holds up no email
        assert mail.messages[1]["Subject"] == "[lab] Job 1 failed"
        assert mail.messages[1].get_content().strip() == f"Job 1 ({AWKWARD}) of vision failed. Its exit status was 3."
        assert mail.recipients[1] == [f"{OWNER}@lab.test"]
        until(lambda: "status 503" in live("notify", "status").stdout)

        live.kill_server()
        hook.status = 200
        live("up", "--detach")
        until(lambda: len(hook.taken) == 2)
        assert "Job 1 failed" in (text := hook.taken[1]["text"])
        assert ("<!here>" in text, "hunter2" in text) == (False, False)

        live.submit("sleep", "60", stall_timeout=1, retries=0, grace=0, notify=["stall"])
        until(lambda: len(mail.messages) == 3)
        assert mail.messages[2]["Subject"] == "[lab] Job 2 stalled"
        live("down")
    kept = b"".join(path.read_bytes() for path in live.home.path.rglob("*") if path.is_file())
    assert (PASSWORD.encode() in kept, HOOK_PATH.encode() in kept) == (False, False)
