from queue import Queue
from time import time

import psutil
import pytest

from rota._care.local import LocalCaretaker
from rota._errors import InputError
from rota._files.cluster_file import cluster_from_dict, cluster_to_dict
from rota._health.messages import Check, Notified, Notify, Repair
from rota._health.records import Finding
from tests.support.runs import PATIENCE, until

HOSTILE = (Finding("disk", "$(touch injected); `touch injected`"),)


def cluster(**health):
    return cluster_from_dict({"nodes": {"names": "n1", "gpus": 1}, "health": health})


@pytest.fixture
def answer(tmp_path):
    """Gives one command to a new caretaker, and waits for its answer."""

    def answer(command, **health):
        caretaker, answers = LocalCaretaker(cluster(**health), tmp_path / "repairs", tmp_path), Queue()
        caretaker.start(answers.put)
        try:
            caretaker.carry_out(command)
            return answers.get(timeout=PATIENCE)
        finally:
            caretaker.close()

    return answer


def is_gone(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_each_failing_check_is_reported_with_its_output_as_plain_text(answer):
    checks = {"good": "true", "loud": r'printf "\033[2J$ROTA_NODE\nis bad" >&2; exit 3', "absent": ["./nothing"]}
    loud, absent = answer(Check("n1", 0), checks=checks).findings
    assert loud == Finding("loud", r'The check loud exited with status 3: "\x1b[2Jn1 is bad".')
    assert "could not be run" in absent.text


def test_a_check_that_overruns_is_killed_with_its_children(answer, tmp_path):
    [finding] = answer(Check("n1", 0), checks={"slow": "sleep 60 & echo $! >pid; yes"}, check_timeout="0.5s").findings
    assert "did not end in 0.5s" in finding.text and len(finding.text) < 400
    until(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_a_repair_gets_the_problem_as_data_and_no_token(answer, tmp_path, monkeypatch):
    monkeypatch.setenv("ROTA_TOKEN", "secret")
    script = 'echo "$ROTA_TOKEN$ROTA_NODE $ROTA_TRY $ROTA_CHECKS $ROTA_PROBLEM"; exit 1'
    assert f'"n1 2 disk {HOSTILE[0].text}"' in answer(Repair("n1", time(), 2, HOSTILE), repair=script).error
    assert not (tmp_path / "injected").exists()


def test_a_repair_is_run_once_however_often_it_is_asked_for(answer, tmp_path):
    repair = Repair("n1", time(), 1, HOSTILE)
    assert [answer(repair, repair="echo >>runs").error for _ in range(2)] == ["", ""]
    assert (tmp_path / "runs").read_text() == "\n"


def test_a_repair_that_overruns_has_failed(answer):
    assert "did not end in 0.2s" in answer(Repair("n1", time(), 1, ()), repair="sleep 60", repair_timeout="0.2s").error


def test_a_repair_that_takes_its_supervisor_with_it_is_left_for_the_checks_to_judge(answer):
    assert answer(Repair("n1", time(), 1, ()), repair="kill -KILL $PPID; sleep 60").error == ""


def test_word_to_a_person_is_tried_again_until_it_goes_out(answer, tmp_path):
    flaky = 'test -e tried || { touch tried; exit 1; }; echo "$ROTA_MESSAGE" >>told'
    assert answer(Notify("n1", "Help.", ()), notify=flaky, check_every="0.01s") == Notified("n1")
    assert (tmp_path / "told").read_text() == "Help.\n"


def test_the_health_part_is_the_same_once_stored():
    spec = cluster(checks={"disk": "df\nls", "ib": ["ibstat", "", "007"]}, repair="reboot", repair_limit="5%")
    assert cluster_from_dict(cluster_to_dict(spec)) == spec


@pytest.mark.parametrize(
    ("health", "message"),
    [
        ({"repiar": "x"}, "Did you mean 'repair'"),
        ({"checks": {"ecc": "x"}}, "built-in check"),
        ({"checks": {"a b": "x"}}, "cannot name a check"),
        ({"checks": {"disk": []}}, "nothing to run"),
        ({"repair_limit": 4}, "above 100%"),
    ],
)
def test_a_wrong_health_part_is_refused(health, message):
    with pytest.raises(InputError, match=message):
        cluster(**health)
