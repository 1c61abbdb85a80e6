"""Labels, filters, the live view, cancelling by filter and resubmitting, from the real command."""

import fcntl
import os
import pty
import re
import select
import signal
import struct
import subprocess
import termios
from contextlib import contextmanager

import rota
from tests.support.people import OWNER, SHARED_ACCOUNT, add_user, api
from tests.support.runs import PATIENCE, until

SLEEP = ("sleep", "300")


class Terminal:
    def __init__(self, descriptor: int, command: subprocess.Popen) -> None:
        self.descriptor, self.command, self.output = descriptor, command, b""

    def expect(self, text: str) -> None:
        start = len(self.output)
        while text.encode() not in self.output[start:]:
            assert select.select([self.descriptor], [], [], PATIENCE)[0], self.output
            self.output += os.read(self.descriptor, 65536)


@contextmanager
def on_terminal(live, *arguments, lines=24, columns=100):
    ours, theirs = pty.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("4H", lines, columns, 0, 0))
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    with subprocess.Popen(
        [*live.program, *arguments],
        env=live.env | {"TERM": "xterm"},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        **streams,
    ) as command:
        try:
            yield Terminal(ours, command)
        finally:
            command.kill()
            os.close(ours)
            os.close(theirs)


def ids(live, *arguments):
    return [job["id"] for job in live.json(*arguments)]


def test_jobs_are_found_by_label_name_project_and_state(site):
    site.write("job.yaml", "command: 'true'\nproject: language/evals\nlabels: {sweep: lr, seed: 1}")
    ended = int(site("run", "job.yaml", "--label", "seed=2", "--name", "lr-0", "-d").stdout)
    running = site.submit(*SLEEP, name="lr-1", project="language/pretrain", labels={"sweep": "lr"})
    site.submit(*SLEEP, name="other")
    site.client.wait(ended, PATIENCE)
    assert "sweep=lr seed=2" in site("show", ended).stdout
    assert ids(site, "queue", "--all", "--mine", "--project", "language", "--name", "lr-*") == [running, ended]
    assert ids(site, "queue", "--state", "completed,failed", "--label", "sweep=lr") == [ended]
    assert site.client.queue(rota.JobFilter(project=["lang"])) == []
    paged = site.client.jobs(where=rota.JobFilter(label=["sweep"]), page_size=1)
    assert [job.labels for job in paged] == [{"sweep": "lr"}, {"sweep": "lr", "seed": "2"}]
    assert "Did you mean" in site.refused("queue", "--state", "runing")


def test_a_filter_cancels_what_it_showed_and_only_when_agreed(site):
    shown = [site.submit(*SLEEP, gpus=8, labels={"batch": "1"}) for _ in range(3)]
    assert "nobody to ask" in site.refused("cancel", "--label", "batch=1")
    assert "printable" in site.refused("cancel", "--name", "", "--yes")
    with on_terminal(site, "cancel", "--label", "batch=1") as terminal:
        terminal.expect("Cancel 3 jobs? [y/N]")
        os.write(terminal.descriptor, b"\n")
        assert (terminal.command.wait(PATIENCE), len(site.client.queue())) == (1, 3)
    with on_terminal(site, "cancel", "--label", "batch=1") as terminal:
        terminal.expect("Cancel 3 jobs? [y/N]")
        late = site.submit(*SLEEP, gpus=8, labels={"batch": "1"})
        os.write(terminal.descriptor, b"y\n")
        terminal.expect("Cancelled 3 jobs.")
    assert [site.client.wait(job, PATIENCE).attempt_count for job in shown] == [1, 0, 0]
    until(lambda: site.client.job(late).state == "running")


def test_the_live_view_fits_redraws_in_place_and_outlasts_the_server(site):
    for _ in range(9):
        site.submit(*SLEEP, gpus=8, name="界" * 25)
    with on_terminal(site, "queue", "--watch", lines=10, columns=50) as terminal:
        terminal.expect("And 4 more.")
        site.kill_server()
        terminal.expect("The server is away")
        site("up", "--detach")
        site.submit(*SLEEP, gpus=8)
        terminal.expect("And 5 more.")
        terminal.command.send_signal(signal.SIGINT)
        terminal.expect("\x1b[?1049l")
        assert terminal.command.wait(PATIENCE) == 0
    drawn = re.findall(r"\x1b\[(\d+);1H(.*?)\x1b\[K", text := terminal.output.decode())
    assert max(int(row) for row, _ in drawn) == 10
    assert max(len(line) + line.count("界") for _, line in drawn) < 50
    assert ("\n" in text, "\x1b[2J" in text, text.count("NAME")) == (False, False, 1)


def test_a_resubmitted_job_is_the_earlier_one_with_changes(site):
    terms = {"gpus": 2, "time_limit": 600, "priority": 3, "labels": {"a": "1", "b": "2"}, "retries": 2}
    first = site.submit("printenv", "RATE", "SHELL_HAS", env={"RATE": "1"}, inherited_env={"SHELL_HAS": "old"}, **terms)
    assert "--env RATE=VALUE" in site.refused("resubmit", first)
    changes = ("--gpus", "4", "--label", "c=3", "--unset", "time-limit,label.a", "-e", "RATE=2")
    assert site("resubmit", first, *changes, SHELL_HAS="new").stdout == "2\nnew\n"
    job = site.client.job(first + 1)
    assert (job.gpus, job.time_limit, job.priority, job.labels) == (4, None, 3, {"b": "2", "c": "3"})
    assert site.client.request_of(job.id).request.retries == 2
    assert site("resubmit", first, "--unset", "env", "--", "pwd").stdout == f"{site.folder}\n"


def test_resubmitting_a_job_that_has_not_ended_says_that_it_goes_on(site):
    first = site.submit("true", hold=True)
    assert f"`rota cancel {first}` stops it" in site("resubmit", first).stderr
    site.client.cancel(first)


def test_a_snapshot_is_taken_anew_unless_the_same_code_is_asked_for(site):
    (folder := site.root / "code").mkdir()
    (folder / "version").write_text("old")
    first = site.submit("cat", "version", folder=str(folder), snapshot=True)
    (folder / "version").write_text("new")
    assert [site("resubmit", first, *flags).stdout for flags in ([], ["--same-code"])] == ["new", "old"]


def test_each_role_is_given_its_own_variables_again(site):
    roles = [rota.RoleRequest(name, env={"PART": "old"}) for name in ("a", "b")]
    first = site.submit("printenv", "PART", roles=roles)
    job = int(site("resubmit", first, "-e", "a:PART=1", "-e", "b:PART=2", "-d").stdout)
    site.client.wait(job, PATIENCE)
    assert [site.log(job, rank=rank) for rank in (0, 1)] == ["1\n", "2\n"]


def test_other_users_jobs_are_left_alone_unless_asked_for_and_allowed(live):
    live.up()
    with api(live) as owner:
        owner.post(f"/users/{OWNER}", json=SHARED_ACCOUNT).raise_for_status()
    token = add_user(live, "bo", project="vision")
    mine, request = live.submit(*SLEEP, folder="/"), rota.JobRequest(SLEEP, folder="/")
    with rota.Client(token=token, home=live.home.path) as bo:
        theirs = bo.submit(request).id
    assert "Nothing was cancelled" in live("cancel", "--everyone", "-y", status=1, ROTA_TOKEN=token).stderr
    assert "belongs to" in live("resubmit", mine, status=1, ROTA_TOKEN=token).stderr
    assert ids(live, "cancel", "--project", "vision", "--dry-run") == [mine]
    assert ids(live, "cancel", "--user", "bo", "--yes") == [theirs]
    assert live.client.job(mine).state == "running"
