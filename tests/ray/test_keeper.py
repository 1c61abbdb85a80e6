import json
import os
import socket

from rota._plain import to_plain
from rota._ray import keeper
from rota._ray.plans import Plan, Role


def test_the_record_of_a_dead_keeper_does_not_name_whoever_has_its_process_id_now(tmp_path):
    plan = Plan(Role.NODE, str(tmp_path), "127.0.0.1", 1, "token")
    (tmp_path / "keeper.json").write_text(json.dumps(to_plain(keeper.Running(os.getpid(), socket.gethostname(), plan))))
    (tmp_path / "keeper.lock").touch()
    assert keeper.running(tmp_path) is None
