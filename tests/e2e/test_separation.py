"""A real job, run as one user's account, tries to read what is the server's or another user's."""

import json
import shutil
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

import rota
from tests.support.live import Live
from tests.support.people import add_user, needs_accounts, open_folder
from tests.support.ray_cluster import CLUSTER, RayCluster, needs_ray_hosts
from tests.support.runs import PATIENCE, name_of, until

PYTHON = "/usr/bin/python3"  # the tests' own may be closed to other accounts
pytestmark = [needs_accounts, pytest.mark.skipif(not shutil.which(PYTHON), reason=f"the job needs {PYTHON}")]

# It prints all that it can read of the given files and processes, and of the test's folder, and knows no secret itself.
PRY = r"""
import json, os, sys, urllib.error, urllib.request
plan = json.loads(sys.argv[1])
found = [os.path.join(folder, name) for folder, _, names in os.walk(plan["root"]) for name in names]
read, denied = {}, []
for path in [*plan["paths"], *filter(os.path.isfile, found), "/proc/self/environ"]:
    try:
        read[path] = open(path, "rb").read().decode("latin-1")
    except PermissionError:
        denied.append(path)
    except OSError:
        pass
answers = {}
for route in plan["routes"]:
    for sent, headers in (("own", {"Authorization": "Bearer " + os.environ["MY_TOKEN"]}), ("none", {})):
        request = urllib.request.Request(plan["url"] + route, headers=headers)
        try:
            answer = urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request)
        except urllib.error.HTTPError as error:
            answer = error
        answers[f"{sent} {route}"], read[f"{sent} {route}"] = answer.status, answer.read().decode()
print(json.dumps({"uid": os.getuid(), "groups": os.getgroups(), "read": read, "denied": denied, "answers": answers}))
"""


def descendants(live: Live) -> set[psutil.Process]:
    found = set(live.processes())
    for process in list(found):
        with suppress(psutil.NoSuchProcess):
            found.update(process.children(recursive=True))
    return found


def holds(path: Path, text: bytes) -> bool:
    with suppress(FileNotFoundError):  # such as the draft of a node's next lease
        return path.is_file() and text in path.read_bytes()
    return False


def pry(live: Live, more_secrets: dict[str, str], more_files: list[Path]) -> None:
    url = live.home.address().url
    tokens = {"ada": add_user(live, "ada", account="daemon", project="vision")}
    tokens["eve"] = add_user(live, "eve", account="nobody", project="vision")
    with rota.Client(url, tokens["ada"]) as ada, rota.Client(url, tokens["eve"]) as eve:
        script = 'echo "output-$ADAS"; exec sleep 300'
        request = rota.JobRequest(["/bin/sh", "-c", script], folder="/", env={"ADAS": "swordfish"})
        victim = ada.submit(request, clean_env=True).id
        until(lambda: "output-swordfish" in live.log(victim))
        until(lambda: "sleep" in map(name_of, descendants(live)))

        logs = [path for path in live.root.rglob("*") if holds(path, b"output-swordfish")]
        processes = descendants(live)
        (adas,) = {process for process in processes if name_of(process) == "sleep"}
        assert logs
        assert (adas.username(), adas.environ()["ADAS"]) == ("daemon", "swordfish")
        closed = [live.home.database, live.home.token_file, *logs, *more_files]
        closed += [f"/proc/{pid}/{part}" for pid in (live.home.address().pid, adas.pid) for part in ("environ", "fd/1")]
        others = [f"/proc/{process.pid}/{part}" for process in processes for part in ("environ", "cmdline")]
        routes = {f"/jobs/{victim}/attempts/1/log": 403, "/export/state": 403, "/audit": 403, "/config": 403}
        routes |= dict.fromkeys([f"/jobs/{victim}", f"/jobs/{victim}/why", "/jobs", "/tokens", "/users"], 200)
        plan = {
            "root": str(live.root),
            "paths": [*map(str, closed), *others],
            "url": f"{url}/api/v1",
            "routes": [*routes],
        }

        request = rota.JobRequest([PYTHON, "-c", PRY, json.dumps(plan)], folder="/", env={"MY_TOKEN": tokens["eve"]})
        job = eve.wait(eve.submit(request, clean_env=True).id, PATIENCE)
        assert job.state == "completed", (job.attempts[-1].detail, live.log(job.id))
        assert job.attempts[0].ranks[0].node == ada.job(victim).attempts[0].ranks[0].node
        report = json.loads(live.log(job.id))

    assert report["uid"] != 0
    assert 0 not in report["groups"]
    assert set(map(str, closed)) <= set(report["denied"])
    assert report["answers"] == {f"own {r}": status for r, status in routes.items()} | {
        f"none {r}": 401 for r in routes
    }
    assert "name: lab" in report["read"][str(live.folder / "cluster.yaml")]  # so it can read what is not protected
    secrets = {"Rota's token": live.home.token(), "Ada's token": tokens["ada"], "Ada's variable or output": "swordfish"}
    secrets |= {"the server's variable": "hunter2", **more_secrets}
    assert not [(what, where) for what in secrets for where, text in report["read"].items() if secrets[what] in text]


def test_a_job_reads_no_secret_of_the_servers_or_of_another_users():
    with open_folder() as folder, Live(folder) as live:
        live.cold = True
        live.env["SERVERS"] = "hunter2"
        live.up()
        pry(live, {}, [])


@needs_ray_hosts
def test_a_job_on_a_ray_node_reads_none_of_those_nor_rays_token():
    with open_folder() as folder, RayCluster(folder) as cluster:
        cluster.cold = True
        cluster.env["SERVERS"] = "hunter2"
        cluster.up(CLUSTER, "--listen", cluster.addresses["head"], "--insecure")
        cluster.join("n1")
        cluster.until_up("n1")
        ray_logs = list(cluster.home_of("n1").rglob("raylet.out"))
        assert ray_logs
        pry(cluster, {"Ray's token": cluster.token_file.read_text().strip()}, [cluster.token_file, *ray_logs])
