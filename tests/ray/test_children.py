"""A process that cannot be started for Ray, as when the machine is short of memory, is tried again."""

import errno
import os
import socket
import subprocess
from contextlib import closing

import pytest

from rota._ray import keeper, links
from rota._ray.plans import Plan, Role
from tests.support.runs import until


@pytest.fixture
def tries(monkeypatch) -> list:
    tries = []

    def refuse(command, **_):
        tries.append(command)
        raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM))

    monkeypatch.setattr(subprocess, "Popen", refuse)
    return tries


def test_the_server_goes_on_trying_to_start_its_driver(tries, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(links, "_RETRY_AFTER_FAILURE_SECONDS", 0.01)
    with socket.create_server(("127.0.0.1", 0)) as head:
        plan = Plan(Role.SERVER, str(tmp_path), *head.getsockname(), "token")
        with closing(links.RayLinks(plan)) as server:
            server.start(listener=None)
            until(lambda: len(tries) > 1)
    assert "its driver cannot be started: Cannot allocate memory" in caplog.text


def test_to_a_keeper_it_is_one_more_failed_start(tries, tmp_path):
    kind, why = keeper._run_member(Plan(Role.HEAD, str(tmp_path), "127.0.0.1", 1, "token"), pytest.fail)
    assert (kind, why) == ("failed", "No process can be started for Ray: Cannot allocate memory")
