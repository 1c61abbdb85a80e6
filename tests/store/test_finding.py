"""Filters, kept requests and the outbox behave alike in both databases."""

from rota._api import LARGEST_ID
from rota._api.selection import JobFilter
from rota._model.notices import ChatSettings, NoticeSettings
from rota._server.notices.posting import Postroom
from rota._store import outbox
from tests.support.control import ADA, emulated


def found(control, **parts):
    return control.store.matching_ids(JobFilter(**parts))[::-1]


def test_a_name_has_two_wildcards_and_no_others(control):
    for name in ("lr-1", "LR-2", "lr_10", "100%", "a[b]!\\"):
        control.submit(name=name)
    ids_by_pattern = {"lr*": [1, 3], "lr-?": [1], "lr_1": [], "lr": [], "*%": [4], "%": [], "a[b]!\\": [5], "[l]*": []}
    assert {pattern: found(control, name=[pattern]) for pattern in ids_by_pattern} == ids_by_pattern


def test_a_job_must_meet_every_part_and_every_label(control):
    control.submit(labels={"sweep": "lr", "seed": "1"})
    control.submit(labels={"sweep": "lr", "seed": ""}, project="b")
    control.cancel(control.submit(labels={"sweep": "wd"}))
    assert found(control, label=["sweep"]) == [1, 2, 3]
    assert found(control, label=["sweep=lr", "seed="]) == [2]
    assert found(control, label=["sweep"], project=["a"], state=["running"], user=["ada", "bo"]) == [1]
    assert found(control, user=["bo"]) == []
    assert control.store.matching_ids(JobFilter(label=["sweep"]), before=3, limit=1) == [2]


def test_the_largest_id_may_be_asked_for_as_an_array(control):
    control.submit(array="0-1")
    assert found(control, array=[LARGEST_ID]) == []


def test_a_node_has_the_jobs_that_run_or_ended_there(control):
    control.start(emulated(nodes=11))
    jobs = [control.submit(gpus=8) for _ in range(12)]
    (job,) = (job for job in jobs[:11] if control.job(job).attempts[0].ranks[0].node == "n1")
    assert found(control, node=["n1"]) == [job]
    control.end(job)
    assert found(control, node=["n1"]) == [job, 12]
    assert [each.id for each in control.queue(0, 10, JobFilter(node=["n1"])).jobs] == [12]


def test_a_request_is_kept_without_the_values_of_its_variables(control, sql):
    job = control.submit(env={"KEY": "swordfish"}, inherited_env={"TOKEN": "swordfish"}, time_limit=60.0)
    control.end(job)
    kept = control.store.kept_request(job)
    assert (kept.request.env, kept.request.time_limit, kept.clean_env) == ({"KEY": ""}, 60, False)
    assert "swordfish" not in str(sql("SELECT * FROM requests"))


def test_jobs_cancelled_together_start_none_of_each_other(control):
    first = control.submit(gpus=4)
    jobs = [control.submit(gpus=8), control.submit(gpus=4), control.submit(after_any=[first])]
    jobs.append(control.submit(after=jobs[:1]))
    started = set(control.executor.launched)
    control.controller.cancel_all([first, *jobs], ADA)
    for job in control.store.running_ids():
        control.end(job)
    assert set(control.executor.launched) == started
    assert not control.queue(0, 10).jobs


def test_a_notice_that_comes_during_a_send_is_not_lost(control):
    settings, postroom = NoticeSettings(chat=ChatSettings("/url"), interval=1), Postroom(control.store)

    def post(text):
        with control.store.transaction() as connection:
            outbox.post(connection, 100, outbox.Notice("ada", "news", "News", text))

    post("first")
    parcel = postroom.next_parcel(settings, "chat", 110)
    post("second")
    postroom.settle(parcel, None, 111)
    assert [notice.text for notice in postroom.next_parcel(settings, "chat", 120).bundle.shown] == ["second"]
