"""What is posted, when it goes, and how it reaches a real mail server or webhook."""

from dataclasses import replace

import pytest

from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._scheduler.events import Exit
from rota._server.answers import exports
from rota._server.notices.delivery import DeliveryError, deliver
from rota._server.notices.posting import KEPT_FOR, Postroom
from rota._server.notices.texts import Message, chat_payload, message_of
from rota._store import outbox
from rota._store.errors import StoreError
from tests.support.mailboxes import HOOK_PATH, MailServer, Webhook

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore:Requiring AUTH")

EMAIL = {"host": "127.0.0.1", "sender": "rota@lab.test", "addresses": {"ada": "ada@lab.test"}}
CHAT = {"url_file": "/webhook"}
HELLO = Message("ada", "Hello", ("Grüße",))


def cluster_with(**notices):
    return cluster_from_dict(
        {"nodes": [{"names": "n0", "gpus": 8}], "budgets": {"a": {"share": 1}}, "notices": notices}
    )


def set_up(control, **notices):
    cluster = replace(control.setup.cluster, notices=cluster_with(**notices).notices)
    control.start(replace(control.setup, cluster=cluster))
    control.postroom = Postroom(control.store)


def send(control, channel="chat", error=None):
    """The message that is due after two seconds, if any."""
    control.pass_time(2)
    if parcel := control.postroom.next_parcel(control.setup.cluster.notices, channel, control.now):
        control.postroom.settle(parcel, error, control.now)
        return message_of(parcel.bundle, "lab")
    return None


def test_an_owner_is_told_only_what_they_asked_for(control):
    set_up(control, chat=CHAT)
    for notify in ([], ["fail"], ["end"]):
        control.end(control.submit(notify=notify))
        control.end(control.submit(notify=notify), Exit.FAILURE, 3, detail="Its last line was swordfish.")
        control.cancel(control.submit(notify=notify, after=[control.submit(gpus=0)]))
    assert sorted(send(control).lines) == [
        "Job 10 (train) of a failed. Its exit status was 3.",
        "Job 12 (train) of a was cancelled. Cancelled by ada.",
        "Job 6 (train) of a failed. Its exit status was 3.",
        "Job 9 (train) of a completed.",
    ]


@pytest.mark.parametrize(
    ("notify", "last", "told"),
    [
        ("end", Exit.FINISHED, "2 completed and 1 cancelled"),
        ("fail", Exit.FAILURE, "1 completed, 1 failed and 1 cancelled"),
        ("fail", Exit.FINISHED, None),
    ],
)
def test_an_array_is_told_of_once_when_its_last_task_has_ended(control, notify, last, told):
    set_up(control, chat=CHAT)
    first = control.submit(array="0-2", notify=[notify])
    control.end(first)
    control.cancel(first + 1)
    control.end(first + 1, Exit.FAILURE, 143)
    assert send(control) is None
    control.end(first + 2, last)
    message = send(control)
    assert (message and message.text) == (told and f"Array 1 (train) of a has ended. Its tasks: {told}.")


def test_a_server_that_sends_no_notices_keeps_none(control):
    job = control.submit(gpus=8, min_runtime=0)
    for _ in range(3):
        rival = control.submit(gpus=8, project="b")
        control.end(job, Exit.FAILURE, 143)
        control.end(rival)
    assert control.job(job).warnings
    with control.store.transaction() as connection:
        assert not outbox.backlogs(connection)


def test_a_stall_is_told_though_the_job_will_be_retried(control):
    set_up(control, chat=CHAT)
    control.end(control.submit(notify=["stall", "fail"], retries=1), Exit.FAILURE, 137, stalled=True)
    assert send(control).subject == "[lab] Job 1 stalled"


def test_the_warning_about_checkpoints_comes_unasked_and_once(control):
    set_up(control, chat=CHAT, interval="1s")
    job, subjects = control.submit(gpus=8, min_runtime=0), []
    for _ in range(4):
        rival = control.submit(gpus=8, project="b")
        control.end(job, Exit.FAILURE, 143)
        control.end(rival)
        subjects.append((message := send(control)) and message.subject)
    assert subjects == [None, None, "[lab] Job 1 shows no sign of a checkpoint", None]


def test_a_notice_is_committed_with_its_step_or_not_at_all(control):
    set_up(control, chat=CHAT)
    job = control.submit(notify=["end"])
    control.store.fault = "after"
    with pytest.raises(StoreError):
        control.end(job)
    control.store.fault = None
    assert send(control).subject == "[lab] Job 1 completed"


def test_a_thousand_failures_make_a_few_messages_that_hide_no_warning(control):
    set_up(control, chat=CHAT)
    messages = []
    for batch in range(100):
        with control.store.transaction() as connection:
            for kind in ["failed"] * 10 + ["stalled"] * (batch == 90):
                outbox.post(connection, control.now, outbox.Notice("ada", kind, "A job", f"A job {kind}."))
        messages.append(send(control))
    control.pass_time(300)
    first, second = filter(None, [*messages, send(control)])
    assert (first.subject, second.subject) == (
        "[lab] 10 notices: 10 failed",
        "[lab] 991 notices: 1 stalled, 990 failed",
    )
    assert (second.lines[0], len(second.lines)) == ("A job stalled.", 21)


def test_tries_grow_rarer_through_restarts_and_stop_in_the_end(control):
    set_up(control, chat=CHAT)
    control.end(control.submit(notify=["end"]))
    tried = []
    for turn in range(17):
        control.postroom = Postroom(control.store)
        tried += [2 * turn] * bool(send(control, error="It is down."))
    assert tried == [0, 2, 6, 14, 30]
    control.pass_time(KEPT_FOR)
    assert send(control) is None


def test_email_is_preferred_and_chat_can_be_asked_for(control):
    set_up(control, email=EMAIL, chat=CHAT)
    control.end(control.submit(notify=["end"]))
    control.end(control.submit(notify=["end", "chat"]))
    assert [send(control, via).subject for via in ("email", "chat")] == [f"[lab] Job {n} completed" for n in (1, 2)]


@pytest.mark.parametrize(
    ("notices", "notify", "cause"),
    [
        ({}, ["end"], "sends no notices"),
        ({"chat": CHAT}, ["end", "email"], "by chat, and not by email"),
        ({"email": EMAIL | {"addresses": {"bo": "bo@lab.test"}}}, ["end"], "no email address for ada"),
        ({"email": EMAIL}, ["end", "me@lab.test"], "neither an occasion nor a channel"),
        ({"email": EMAIL}, ["email"], "say when"),
    ],
)
def test_a_job_whose_owner_could_not_be_told_is_refused(control, notices, notify, cause):
    set_up(control, **notices)
    with pytest.raises(InputError, match=cause):
        control.submit(notify=notify)


@pytest.mark.parametrize(
    ("notices", "cause"),
    [
        ({"chat": {"url": "https://chat.test/swordfish"}}, "is a secret"),
        ({"chat": "https://chat.test/swordfish"}, "is a secret"),
        ({"chat": {"url_file": "https://chat.test/swordfish"}}, "absolute path"),
        ({"email": EMAIL | {"user": "rota"}}, "both user and password_file"),
        ({"email": EMAIL | {"user": "rota", "password_file": "/p", "security": "none"}}, "in the clear"),
        ({"email": EMAIL | {"sender": "a@lab.test\nBcc: b@lab.test"}}, "not a plain email address"),
        ({"email": EMAIL | {"addresses": {}}}, "nobody has an address"),
    ],
)
def test_bad_settings_are_refused_without_quoting_a_secret(notices, cause):
    with pytest.raises(InputError, match=cause) as refusal:
        cluster_with(**notices)
    assert "swordfish" not in str(refusal.value)


def test_settings_survive_being_stored_and_stay_out_of_exports(control):
    cluster = cluster_with(email=EMAIL, chat=CHAT, interval="1m")
    assert cluster_from_dict(cluster_to_dict(cluster)) == cluster
    set_up(control, email=EMAIL)
    assert "notices" not in exports.served_cluster(control.controller.present()).cluster


@pytest.mark.parametrize("security", ["starttls", "tls", "none"])
def test_email_arrives(tmp_path, security):
    with MailServer(tmp_path, security) as mail:
        deliver(cluster_with(email=mail.settings).notices, "email", HELLO)
    assert (mail.recipients, mail.messages[0].get_content().strip()) == ([["ada@lab.test"]], "Grüße")


def test_no_email_goes_with_a_wrong_password_or_to_an_untrusted_server(tmp_path):
    (tmp_path / "wrong").write_text("swordfish")
    changes = {"refused the login": {"password_file": str(tmp_path / "wrong")}, "verify failed": {"ca_file": None}}
    with MailServer(tmp_path) as mail:
        for cause, change in changes.items():
            with pytest.raises(DeliveryError, match=cause):
                deliver(cluster_with(email=mail.settings | change).notices, "email", HELLO)
    with MailServer(tmp_path, "none") as plain, pytest.raises(DeliveryError, match="STARTTLS"):
        deliver(cluster_with(email=plain.settings | {"security": "starttls"}).notices, "email", HELLO)
    assert mail.messages == plain.messages == []


def test_a_redirect_is_not_followed_and_no_error_names_the_url(tmp_path):
    with Webhook(tmp_path) as hook:
        settings, hook.status = cluster_with(chat=hook.settings).notices, 307
        with pytest.raises(DeliveryError, match="follows no redirect"):
            deliver(settings, "chat", HELLO)
    assert hook.paths == [HOOK_PATH]
    for url in (hook.url_file.read_text(), "swordfish", "http://127.0.0.1:swordfish"):
        hook.url_file.write_text(url)
        with pytest.raises(DeliveryError) as failure:
            deliver(settings, "chat", HELLO)
        assert "swordfish" not in str(failure.value)


@pytest.mark.parametrize(("format", "key"), [("slack", "text"), ("discord", "content")])
def test_a_name_mentions_nobody_and_cannot_leave_its_block(format, key):
    text = chat_payload(Message("ada", "Job 1", ("``` <!channel> @everyone https://a.test",) * 99), format)[key]
    assert (text.count("`"), "@everyone" in text, "://" in text) == (6, False, False)
    assert "<" not in text if format == "slack" else len(text) <= 2000
