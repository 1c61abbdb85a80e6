import signal

import pytest

from tests.support.live import CLUSTER, held_until
from tests.support.runs import PATIENCE, until
from tests.support.screens import BASH, PROMPT, Screen

DETACH = "\x1dd"


@pytest.fixture(scope="module")
def site_cluster():
    return CLUSTER + "policy: {express_runtime: 12m}\n"


def test_a_shell_is_a_real_terminal_through_the_express_lane(site):
    with Screen(site, "shell", "--gpus", 1, *BASH) as screen:
        screen.enter("echo $TERM gpu=$CUDA_VISIBLE_DEVICES $(stty size) >/dev/tty")
        screen.expect(r"vt100 gpu=\d 30 100")
        job = site.client.job(screen.job)
        assert (job.min_runtime, job.resumable, job.attempts[0].start_reason.facts["route"]) == (720, False, "express")

        screen.resize(41, 133)
        screen.enter("stty size; sh -c 'echo $((6 * 7)); exec sleep 600'")
        screen.expect(r"41 133\s+42")
        screen.type("\x1a")
        screen.expect("Stopped")
        screen.enter("kill -9 %1; sh -c 'echo $((7 * 7)); exec sleep 600'")
        screen.expect("49")
        screen.type("\x03")
        screen.enter("stty -echo; echo got $?$((1 + 1)); read word; stty echo; echo length ${#word}")
        screen.expect("got 02")
        screen.type("hunter2\r")
        screen.expect("length 7")
        screen.enter("seq 100000; exit 7")
        assert screen.wait() == 7
        assert "".join(f"{number}\r\n" for number in range(1, 100001)) in screen.text
    assert site.client.wait(job.id, PATIENCE).exit_code == 7
    assert "length 7" in site.log(job.id)
    assert [path for path in site.root.rglob("*") if path.is_file() and b"hunter2" in path.read_bytes()] == []


def test_a_shell_outlives_its_client_and_is_attached_to_again(site):
    with Screen(site, "shell", *BASH) as first:
        first.enter(r"kept=$((6 * 7)); printf 'before-%s\e[6n\n' $kept")
        first.expect("before-42")
        job = first.job
    with Screen(site, "attach", job) as second:
        second.expect("before-42")
        assert "\x1b[6n" not in second.text
        with Screen(site, "attach", job) as third:
            assert second.wait() == 1
            assert "from somewhere else" in second.text
            third.expect("before-42")
            third.enter("echo after-$kept")
            third.expect("after-42")
            third.type(DETACH)
            assert third.wait() == 0
            assert f"rota attach {job}" in third.text
    with Screen(site, "attach", job) as fourth:
        fourth.expect("after-42")
        fourth.process.terminate()
        assert fourth.wait() == 128 + signal.SIGTERM
    assert site.client.job(job).state == "running"


def test_the_client_carries_on_through_a_server_restart_and_misses_nothing(site):
    with Screen(site, "shell", *BASH) as screen:
        screen.enter("echo once-$((1 + 1)); until [ -e away ]; do sleep 0.02; done; echo missed-$((2 + 2)); rm away")
        screen.expect("once-2")
        site.kill_server()
        away = site.write("away")
        screen.expect("connection is lost")
        screen.type("exit 9\r")
        until(lambda: not away.exists())
        site("up", "--detach")
        screen.expect("missed-4")
        screen.enter("exit 3")
        assert (screen.wait(), screen.text.count("once-2")) == (3, 1)


def test_it_warns_as_its_protection_ends_and_when_it_is_preempted(site):
    site.write("train.sh", "trap 'echo saved-it; exit' TERM; echo training; sleep 600 & wait")
    with Screen(site, "shell", "--gpus", 4, "--min-runtime", "3s", "--grace", "4s", *BASH) as screen:
        screen.enter("sh train.sh")
        screen.expect("training")
        until(lambda: "has ended. From now on it may be preempted" in screen.text)
        assert f"The protection of job {screen.job} ends in" in screen.text
        site.submit("true", gpus=8, project="language/pretrain", min_runtime=3600)
        assert screen.wait() == 128 + signal.SIGHUP
        assert "is being stopped" in screen.text
        assert "saved-it" in screen.text
        assert site.client.wait(screen.job, PATIENCE).state == "preempted"


def test_it_says_why_it_waits_and_ctrl_c_then_cancels_it(site):
    site.until_ready(site.submit(*held_until("never"), gpus=8))
    with Screen(site, "shell", *BASH) as screen:
        screen.expect("is queued. .+ Ctrl-C cancels it")
        screen.type("\x03")
        assert screen.wait() == 130
        assert site.client.job(screen.job).state == "cancelled"


def test_a_forgotten_shell_gives_its_gpus_back(site):
    with Screen(site, "shell", "--detached-limit", "1s", SHELL="/bin/sh") as screen:
        screen.expect(PROMPT)
        screen.type(DETACH)
        assert screen.wait() == 0
        job = site.client.wait(screen.job, PATIENCE)
    assert (job.name, job.command) == ("shell", ("/bin/sh",))
    assert "nobody was attached for 1 s" in site.log(job.id)


def test_exec_gives_a_terminal_inside_any_job(site):
    job = site.submit(*held_until("never"), inherited_env={"PATH": "/usr/bin:/bin", "PS1": PROMPT, "HISTFILE": ""})
    site.until_ready(job)
    with Screen(site, "exec", "-t", job, *BASH) as screen:
        screen.enter("echo job-$ROTA_JOB_ID $TERM $(stty size); exit 4")
        assert screen.wait() == 4
        assert f"job-{job} vt100 30 100" in screen.text
    assert site.log(job) == "ready\n"
    with Screen(site, "attach", job) as screen:
        assert (screen.wait(), "is not a shell" in screen.text) == (2, True)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("shell",), "needs a terminal"),
        (("exec", "-t", 1, "--", "sh"), "needs a terminal"),
        (("shell", "--detached-limit", "48h"), "86,400 or less"),
    ],
)
def test_a_mistake_gets_one_message(site, arguments, cause):
    assert cause in site.refused(*arguments)
    assert site.client.queue() == []
