"""`rota config`, on servers that keep running."""

import os
import pty
import subprocess

from tests.support.live import CLUSTER, held_until
from tests.support.runs import PATIENCE, until

WITH_AUDIO = CLUSTER + "  audio: {share: 2}\n"


def test_a_change_is_shown_applied_under_a_job_and_kept_through_a_restart(live):
    live.up()
    job = live.submit(*held_until("go"), gpus=8)
    new, pid = live.write("new.yaml", WITH_AUDIO), live.home.address().pid
    assert "audio is added, with 50% of the cluster." in live("config", "apply", new, "--dry-run").stdout
    assert "--yes" in live.refused("config", "apply", new)
    assert "job 1" in live.refused("config", "apply", live.write("less.yaml", CLUSTER.replace("1-2", "1-1")), "-y")
    assert "audio" not in live.client.server().projects
    assert live.json("config", "apply", new, "--yes")["applied"]
    assert ("audio" in live.client.server().projects, live.home.address().pid) == (True, pid)
    live.kill_server()
    assert "stays in force" in live.up().stderr
    shown = live.write("new.yaml", live("config", "show").stdout)
    assert "in force already" in live("config", "apply", shown).stderr
    live.write("go")
    assert (live.client.wait(job, PATIENCE).exit_code, live.client.job(job).attempt_count) == (0, 1)


def test_a_personal_server_is_given_budgets_and_checks_once_its_owner_agrees(live):
    live("up", "--detach")
    file = live.write("mine.yaml", "budgets: {x: 1, y: 1}\nhealth: {checks: {here: touch checked}}\n")
    for answer, projects in (b"n\n", ("default",)), (b"y\n", ("x", "y")):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, answer)
        command = [*live.program, "config", "apply", file]
        subprocess.run(command, env=live.env, stdin=terminal, capture_output=True, timeout=PATIENCE, check=False)
        os.close(keyboard)
        os.close(terminal)
        assert live.client.server().projects == projects
    until((live.folder / "checked").exists)
    live("down")
    live("up", "--detach")
    assert live.client.server().projects == ("x", "y")
