"""The forked commands that most tests use behave as cold ones do, and hide no fault in the imports."""

import signal
import subprocess

import psutil
import pytest

from tests.support import warm
from tests.support.live import held_until
from tests.support.runs import PATIENCE, python


def test_commands_and_their_server_are_forked(live):
    if not warm.Parents.folder:
        pytest.skip("ROTA_TEST_COLD is set")
    live.up()
    assert live.spawn("--version").forked
    assert "tests.support.warm_parent" in psutil.Process(live.home.address().pid).cmdline()
    assert not live.spawn("--version", PYTHONHASHSEED="1").forked


@pytest.mark.parametrize("cold", [False, True], ids=["forked", "cold"])
def test_a_command_has_its_own_folder_variables_streams_and_status(lab, monkeypatch, cold):
    monkeypatch.setattr(lab, "cold", cold)
    ran = lab("run", "--project", "vision", "--", "sh", "-c", "pwd; echo $MARK; exit 7", status=7, MARK="mine")
    assert ran.stdout == f"{lab.folder}\nmine\n"
    assert ran.stderr.startswith("rota: ")
    following = lab.spawn("logs", "--follow", lab.submit(*held_until("never")))
    assert following.stdout.readline() == "ready\n"
    with pytest.raises(subprocess.TimeoutExpired):
        following.wait(0.01)
    following.kill()
    assert following.wait(PATIENCE) == -signal.SIGKILL


def test_each_command_loads_when_no_other_has():
    """A warm parent has loaded them all, which could hide a circular import."""
    script = """
        import os, sys
        from rota._cli.commands import COMMANDS, app_for
        for name in {entry.target.rpartition(".")[0]: name for name, entry in COMMANDS.items()}.values():
            if not os.fork():
                app_for(name)
                os._exit(0)
            if os.wait()[1]:
                sys.exit(name)
    """
    subprocess.run(python(script), check=True)
