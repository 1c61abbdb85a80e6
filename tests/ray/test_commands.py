"""Bad input to the commands for many machines. None of these gets as far as starting Ray."""

import importlib.metadata
import importlib.util
import socket
import subprocess
import sys

import pytest

from rota._errors import InputError
from rota._ray import plans

needs_ray = pytest.mark.skipif(not importlib.util.find_spec("ray"), reason="Ray is not installed")
JOIN = ("join", "127.0.0.1:1", "--token-file", "token", "--detach")


@needs_ray
@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("join", "127.0.0.1:port", "--token-file", "token"), "not the address of a Ray head"),
        (("join", "0.0.0.0:1", "--token-file", "token"), "names no one machine"),
        ((*JOIN, "--token-file", "missing"), "No such file"),
        ((*JOIN, "--token-file", "open-token"), "chmod 600"),
        ((*JOIN, "--name", "../n1"), "cannot name a node"),
        ((*JOIN, "--label", "rack"), "LEVEL=VALUE"),
        ((*JOIN, "--gpu-type", "H100"), "add --emulate-gpus"),
        (("up", "--ray-port", "7000"), "add --ray"),
        (("up", "--ray", "--ray-port", "70000"), "not a port"),
        (("up", "--ray", "--emulate"), "rota join --emulate-gpus"),
        (("up", "--ray-address", "127.0.0.1:1", "--ray-port", "2"), "cannot go with"),
    ],
)
def test_bad_input_is_refused_before_anything_is_made(live, arguments, cause):
    live.write("token", "0123456789abcdef").chmod(0o600)
    live.write("open-token", "0123456789abcdef").chmod(0o644)
    assert cause in live.refused(*arguments)
    assert not live.home.path.exists()


@needs_ray
def test_a_port_that_is_taken_and_a_head_that_does_not_answer_are_named(live):
    live.write("token", "0123456789abcdef").chmod(0o600)
    with socket.socket() as taken:
        taken.bind(("127.0.0.1", 0))
        port = taken.getsockname()[1]
        assert f"cannot listen on port {port}" in live.refused("head", "--port", port, "--detach")
        joining = live("join", f"127.0.0.1:{port}", "--token-file", "token", "--detach", status=1)
        assert f"No Ray head answers at 127.0.0.1:{port}" in joining.stderr


def test_without_ray_the_extra_is_named(monkeypatch):
    def absent(name):
        raise importlib.metadata.PackageNotFoundError(name)

    monkeypatch.setattr(importlib.metadata, "version", absent)
    with pytest.raises(InputError, match=r"\[ray\]"):
        plans.installed_ray()


def test_the_server_imports_no_ray():
    check = "import sys, rota._server.serve, rota._ray.links, rota._ray.engine; assert 'ray' not in sys.modules"
    subprocess.run([sys.executable, "-c", check], check=True)


def test_a_ray_job_cannot_restart_single_members(lab):
    flags = ("--project", "vision", "--ray", "--nodes", 2, "--restart-member")
    assert "--ray cannot go with --restart-member" in lab.refused("run", *flags, "--", "true")


def test_a_ray_job_whose_python_lacks_ray_says_so(lab, tmp_path):
    (bare := tmp_path / "python").write_text(f'#!/bin/sh\nexec {sys.executable} -I -S "$@"\n')
    bare.chmod(0o755)
    assert (
        "needs Ray in the job's own Python" in lab("run", "--project", "vision", "--ray", "--", bare, status=1).stdout
    )
