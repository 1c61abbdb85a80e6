"""One machine. `test_ray_cluster.py` traces a cluster of many in the same way."""

import shutil
import subprocess

import pytest

from tests.support.ray_cluster import addresses_in, needs_ray_hosts
from tests.support.runs import PATH, PATIENCE

DAY_OF_WORK = """
rota run -- true
rota queue --all
rota why 1
rota report
cp "$ROTA_HOME/server.json" .
rota down
rota ensemble run --grid n=1..2 -- true {n}
"""
TRACED = "ip link set lo up && strace -f --seccomp-bpf -qq -e trace=connect,sendto,sendmsg,sendmmsg -o trace bash -ec"


@needs_ray_hosts
@pytest.mark.skipif(not shutil.which("strace"), reason="strace is not installed")
def test_a_personal_server_and_its_commands_contact_nothing_but_that_server(live):
    done = subprocess.run(
        ["unshare", "--net", "sh", "-c", f'{TRACED} "$0"', f"trap 'rota down' ERR{DAY_OF_WORK}"],
        cwd=live.folder,
        env=live.env | {"PATH": f"{PATH}:{live.env['PATH']}"},
        capture_output=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    [(address, port)] = addresses_in((live.folder / "trace").read_text(errors="replace"))
    assert f'"http://{address}:{port}"' in (live.folder / "server.json").read_text()
