import os
import pwd
import shlex
from pathlib import Path

import psutil
import pytest

import rota.job
from rota._model.job_settings import JobSettings
from rota._scheduler.events import Exit
from rota._supervisor.inside.frames import Kind
from rota._supervisor.system import accounts
from tests.support.runs import bash, is_running
from tests.support.supervising import AS_NOBODY, Visitor, folder_of, needs_accounts, public_folder, workplace_of

WAITS = "echo ready; exec sleep 60"


def test_no_job_may_run_as_root_or_as_an_unknown_account(runs):
    assert "no job runs as root" in accounts.why_not("root")
    assert accounts.why_not("no\0such") == r"there is no account 'no\x00such'"
    ended = runs.run(("touch", "ran"), account="root")
    assert (ended.exit, ended.node_at_fault) == (Exit.NOT_LAUNCHED, "n0")
    assert "no job runs as root" in ended.detail
    assert not (runs.folder / "ran").exists()


@needs_accounts
def test_a_job_has_its_accounts_ids_groups_and_home_and_no_capability(runs):
    entry = pwd.getpwnam("daemon")
    script = 'grep -E "^(Uid|Gid|Groups|CapPrm)" /proc/self/status; echo $HOME $USER >/dev/stderr'
    ended = runs.run(bash(script), **AS_NOBODY | {"account": "daemon", "environment": {"HOME": "/Users/d"}})
    assert [line.split() for line in runs.log(ended.job).splitlines()] == [
        ["Uid:", *[str(entry.pw_uid)] * 4],
        ["Gid:", *[str(entry.pw_gid)] * 4],
        ["Groups:", *map(str, sorted(os.getgrouplist("daemon", entry.pw_gid)))],
        ["CapPrm:", "0" * 16],
        [entry.pw_dir, "daemon"],
    ]


@needs_accounts
def test_a_job_enters_its_folder_with_its_own_rights(runs):
    ended = runs.run(("true",), **AS_NOBODY | {"folder": str(runs.folder)})
    assert (ended.exit_code, "cannot enter the folder" in runs.log(ended.job)) == (126, True)


@needs_accounts
def test_a_job_reaches_nothing_of_its_supervisors_or_of_another_accounts_job(runs):
    other = runs.launch_until_ready(bash(WAITS), **AS_NOBODY | {"account": "daemon"})
    theirs, their_pid = workplace_of(runs, other), folder_of(runs, other).read_start().pid
    closed = [
        *(f"$ROTA_RUN_KEY/{name}" for name in ("", "start.json", "control", "door", "output.log")),
        *(theirs / name for name in ("", "run", "scratch", "peers.json")),
        runs.run_folder(other) / "output.log",
        "$ROTA_SCRATCH/..",
    ]
    script = f"""
        for path in {" ".join(map(str, closed))}; do [ -r $path -o -w $path ] && echo can use $path; done
        for path in /proc/{their_pid}/environ /proc/$PPID/environ; do cat $path 2>/dev/null && echo read $path; done
        kill -0 $PPID 2>/dev/null && echo can signal
        ls /proc/self/fd | xargs
    """
    ended = runs.run(bash(script), **AS_NOBODY)
    runs.stop(other)
    assert runs.log(ended.job) == "0 1 2 3\n"  # the last is that of the listing


@needs_accounts
def test_the_helper_works_though_the_runs_folder_is_out_of_reach(runs):
    if not os.access("/usr/bin/python3", os.X_OK):
        pytest.skip("there is no Python that other accounts can run")
    source = f"""{Path(rota.job.__file__).read_text()}
import json, time
print(json.load(open(os.environ["ROTA_PEERS_FILE"]))["ranks"][0]["node"], "ready")
while not should_stop():
    time.sleep(0.01)
finished()
"""
    job = runs.launch_until_ready(("/usr/bin/python3", "-c", source), **AS_NOBODY)
    assert (runs.stop(job).exit, runs.log(job)) == (Exit.FINISHED, "n0 ready\n")


@needs_accounts
def test_links_that_a_job_leaves_are_not_followed(runs):
    with public_folder() as outside:
        (outside / "kept").write_text("kept")
        target = shlex.quote(str(outside))
        script = f"""
            ln -s {target}/made $ROTA_RUN_DIR/stop; ln -s {target} $ROTA_SCRATCH/folder
            ln -s {target}/kept $ROTA_SCRATCH/file; {WAITS}
        """
        job = runs.launch_until_ready(bash(script), **AS_NOBODY)
        runs.stop(job)
        assert [(path.name, path.read_text()) for path in outside.iterdir()] == [("kept", "kept")]
    assert not workplace_of(runs, job).exists()


@needs_accounts
def test_scratch_is_refused_where_others_could_swap_it(runs):
    with public_folder() as scratch:
        scratch.chmod(0o777)
        ended = runs.run(("true",), settings=JobSettings(scratch=str(scratch)), **AS_NOBODY)
    assert (ended.exit, f"{scratch} is not safe" in ended.detail) == (Exit.NOT_LAUNCHED, True)


@needs_accounts
def test_what_a_dead_supervisor_left_under_another_account_is_found(runs):
    script = f"touch $ROTA_SCRATCH/data; (setsid sleep 60 & echo $!); {WAITS}"
    job = runs.launch_until_ready(bash(script), **AS_NOBODY)
    daemon = psutil.Process(int(runs.log(job).split()[0]))
    runs.supervisor(job).kill()
    assert runs.wait(job).exit is Exit.LOST
    assert not is_running(daemon)
    assert not workplace_of(runs, job).exists()


@needs_accounts
def test_a_visitor_is_the_jobs_account_and_the_operators_scripts_are_not(runs):
    settings = JobSettings(before=bash("echo $(id -un) $ROTA_ACCOUNT"))
    job = runs.launch_until_ready(bash(WAITS), settings=settings, **AS_NOBODY)
    answer = Visitor.running(folder_of(runs, job), "id -un >/dev/stdout; ls /proc/self/fd | xargs").rest()
    runs.stop(job)
    assert answer[Kind.OUTPUT] == b"nobody\n0 1 2 3\n"
    assert folder_of(runs, job).scripts_log.read_text() == "root nobody\n"
