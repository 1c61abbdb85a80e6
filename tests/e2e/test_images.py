"""Jobs in a real container, under each runtime that can run on this machine."""

import json
import shutil
import tempfile
from pathlib import Path

import psutil
import pytest

from rota import JobState
from tests.support.images import real_runtime
from tests.support.live import CLUSTER, Live
from tests.support.runs import PATIENCE
from tests.support.screens import PROMPT, Screen

FOREVER = "echo ready; while true; do sleep 0.1; done"


@pytest.fixture(scope="module", params=["podman", "docker", "apptainer"])
def runtime(request):
    folder = Path(tempfile.mkdtemp(prefix="rota-", dir="/tmp"))  # runtimes keep sockets there, whose paths are short
    try:
        with real_runtime(request.param, folder) as runtime:
            yield runtime
    finally:
        shutil.rmtree(folder)


@pytest.fixture(scope="module")
def site(runtime, tmp_path_factory):
    with Live(tmp_path_factory.mktemp("site")) as site:
        (site.root / "data").mkdir()
        (site.root / "data" / "corpus").write_text("words\n")
        section = {"runtime": runtime.name, "command": runtime.command, "options": runtime.options}
        site.up(CLUSTER + "containers: " + json.dumps(section | {"mounts": [f"{site.root}/data:/data:ro"]}))
        yield site
        site.clear_queue()


@pytest.fixture
def submit(site, runtime):
    yield lambda script, **fields: site.submit("sh", "-c", script, image=runtime.image, **fields)
    assert runtime.containers() == []


def test_a_job_sees_its_image_its_mounts_and_its_variables(site, submit):
    script = """
        ls /in-the-image; cat /data/corpus; touch /data/new 2>/dev/null || echo read-only
        touch made "$ROTA_SCRATCH/made" && cat "$ROTA_PEERS_FILE" >/dev/null && echo "$CUDA_VISIBLE_DEVICES"
        echo "$KEY|$SHELLS|$LD_LIBRARY_PATH|$PYTHONPATH"; exit 7
    """
    folder = site.folder / 'odd, "name"'
    folder.mkdir()
    inherited = {"PATH": "/host/bin", "PYTHONPATH": "/host/lib", "SHELLS": "kept"}
    on_purpose = {"KEY": "two\nlines $(id) '\"", "LD_LIBRARY_PATH": "/opt/lib"}
    job = site.client.wait(submit(script, gpus=2, env=on_purpose, inherited_env=inherited, folder=str(folder)))
    *lines, last = site.log(job.id).splitlines()
    assert lines == ["/in-the-image", "words", "read-only", "0,1", "two"]
    assert last.startswith("lines $(id) '\"|kept|/opt/lib") and last.endswith("|")
    assert (job.state, job.attempts[0].exit_code, (folder / "made").exists()) == (JobState.FAILED, 7, True)


def test_a_job_gets_its_stop_signal_and_its_grace(site, submit):
    checkpoint = 'sleep 0.5; ls "$ROTA_RUN_DIR/stop" >/dev/null && echo saved; exit 3'
    site.until_ready(job := submit(f"trap '{checkpoint}' USR1; {FOREVER}", signal="USR1", env={"KEY": "hunter2"}))
    assert not any("hunter2" in word for process in site.processes() for word in process.cmdline())
    assert site("exec", job, "--", "sh", "-c", 'ls /in-the-image; echo "$KEY"').stdout == "/in-the-image\nhunter2\n"
    site.client.cancel(job)
    assert site.client.wait(job, PATIENCE).attempts[0].exit_code == 3
    assert site.log(job).splitlines()[-1] == "saved"


def is_running(script):
    return any(script in (process.info["cmdline"] or ()) for process in psutil.process_iter(["cmdline"]))


@pytest.mark.parametrize("ending", ["the grace period", "its supervisor"])
def test_nothing_is_left_of_a_job_that_is_killed(site, submit, ending):
    script = f"trap '' TERM; {FOREVER} # {site.root}"
    site.until_ready(job := submit(script, grace=0.2, resumable=False))
    assert is_running(script)
    if ending == "its supervisor":
        next(process for process in site.processes() if process.name() == "rota-supervisor").kill()
    site.client.cancel(job)
    site.client.wait(job, PATIENCE)
    assert not is_running(script)


def test_a_shell_and_a_second_terminal_run_in_the_container(site, runtime):
    prompt = ("--env", f"PS1={PROMPT}")
    with Screen(site, "shell", "--image", runtime.image, *prompt, "--", "sh") as screen:
        screen.enter("test -t 0 && test -e /in-the-image && echo inside-$((6 * 7))")
        screen.expect("inside-42")
        with Screen(site, "exec", "-t", screen.job, "--", "sh", "-c", "test -t 0 && ls /in-the-image") as second:
            assert (second.wait(), "/in-the-image" in second.text) == (0, True)
        screen.enter("exit 5")
        assert screen.wait() == 5
        site.client.wait(screen.job, PATIENCE)
    assert runtime.containers() == []
