import socket

import pytest

from rota._executors import rendezvous
from rota._executors.base import Rank
from rota._model.jobs import Member
from rota._model.positions import Position
from rota._scheduler.events import Exit
from tests.support.runs import bash
from tests.support.supervising import workplace_of

ENV = ("/usr/bin/env",)


def seen(runs, job, rank=0):
    runs.wait(job)
    return dict(line.split("=", 1) for line in runs.log(job, rank).splitlines())


def test_a_rank_learns_its_place_in_the_gang(runs):
    ranks = Rank(Member("a", (0,)), ENV), Rank(Member("b", (2, 3)), ENV, variables={"ROLE": "decode"})
    job = runs.launch(*ranks, job=7, environment={"HOME": "/home/ada"}, grace=120, protected_until=1800.5)
    variables = seen(runs, job, rank=1)
    host, port = runs.executor.inspect(job, 1).rendezvous[1].split(":")
    workplace = workplace_of(runs, job, 1)
    assert variables == {
        "HOME": "/home/ada",
        "ROLE": "decode",
        "PWD": str(runs.folder),
        "PYTHONUNBUFFERED": "1",
        "CUDA_VISIBLE_DEVICES": "2,3",
        "ROTA_JOB_ID": "7",
        "ROTA_ATTEMPT": "1",
        "ROTA_NODE": "b",
        "ROTA_NODE_RANK": "1",
        "ROTA_NODES": "2",
        "ROTA_NODE_LIST": "a,b",
        "ROTA_ROLE": "",
        "ROTA_ROLE_RANK": "1",
        "ROTA_ROLE_NODES": "2",
        "ROTA_ROLE_NODE_LIST": "a,b",
        "ROTA_GROUP": "0",
        "ROTA_GROUP_RANK": "1",
        "ROTA_GROUP_NODES": "2",
        "ROTA_GROUP_NODE_LIST": "a,b",
        "ROTA_RESTARTS": "0",
        "ROTA_PEERS_FILE": str(workplace / "peers.json"),
        "ROTA_EMULATED": "1",
        "ROTA_PROTECTED_UNTIL": "1800",
        "ROTA_STOP_SIGNAL": "SIGTERM",
        "ROTA_RUN_DIR": str(workplace / "run"),
        "ROTA_RUN_KEY": str(runs.run_folder(job, 1)),
        "ROTA_SCRATCH": str(workplace / "scratch"),
        "TMPDIR": str(workplace / "scratch"),
        "MASTER_ADDR": host,
        "MASTER_PORT": port,
        "PET_MASTER_ADDR": host,
        "PET_MASTER_PORT": port,
        "PET_NNODES": "2",
        "PET_NODE_RANK": "1",
        "PET_NPROC_PER_NODE": "2",
        "TORCH_ELASTIC_SHUTDOWN_TIMEOUT": "121",
    }


def test_a_rank_learns_its_role_group_and_domains_and_how_to_reach_the_other_roles(runs):
    positions = [Position("head"), *(Position("roll-out", group, {"rack": "p/r"}) for group in (0, 0, 1, 1))]
    ranks = (Rank(Member(node, ()), ENV, position=position) for node, position in zip("abcde", positions, strict=True))
    job = runs.launch(*ranks, environment={"ROTA_DOMAIN_POD": "the submitter's"})
    head, variables = seen(runs, job), seen(runs, job, rank=4)
    expected = {
        "ROTA_ROLE": "roll-out",
        "ROTA_ROLE_RANK": "3",
        "ROTA_ROLE_NODE_LIST": "b,c,d,e",
        "ROTA_GROUP": "1",
        "ROTA_GROUP_RANK": "1",
        "ROTA_GROUP_NODES": "2",
        "ROTA_GROUP_NODE_LIST": "d,e",
        "ROTA_DOMAIN_RACK": "p/r",
        "ROTA_DOMAIN_POD": None,
        "PET_NNODES": "4",
        "PET_NODE_RANK": "3",
        "ROTA_NODE_LIST_HEAD": "a",
        "ROTA_ADDR_HEAD": head["MASTER_ADDR"],
        "ROTA_PORT_HEAD": head["MASTER_PORT"],
    }
    assert {name: variables.get(name) for name in expected} == expected
    assert head["ROTA_PORT_ROLL_OUT"] == variables["MASTER_PORT"] != head["MASTER_PORT"]


def test_what_described_the_submitters_own_job_is_not_inherited(runs):
    runs.restart(emulated=False)
    names = "ROTA_TOKEN ROTA_EMULATED ROTA_RUN_DIR CUDA_VISIBLE_DEVICES RANK MASTER_PORT SLURM_NTASKS PET_RDZV_ID"
    names += " ROTA_DATABASE_URL ROTA_RUN_KEY ROTA_SCRATCH TMPDIR"
    inherited = dict.fromkeys(names.split(), "stale") | {"PYTHONUNBUFFERED": ""}
    variables = seen(runs, runs.launch(ENV, environment=inherited))
    assert "stale" not in variables.values()
    assert variables["CUDA_VISIBLE_DEVICES"] == variables["PYTHONUNBUFFERED"] == ""


def test_real_gpus_are_named_by_uuid(runs):
    runs.restart(emulated=False, gpu_ids=["GPU-a", "GPU-b", "GPU-c"])
    job = runs.launch(Rank(Member("n0", (0, 2)), ENV))
    assert seen(runs, job)["CUDA_VISIBLE_DEVICES"] == "GPU-a,GPU-c"


@pytest.fixture
def only_port(monkeypatch):
    port = rendezvous.free_port(())
    monkeypatch.setattr(rendezvous, "_PORTS", range(port, port + 1))
    return port


def test_a_port_is_one_jobs_until_it_ends_even_across_a_restart(runs, only_port):
    job = runs.launch_until_ready(bash("echo ready; sleep 600"))
    runs.restart()
    runs.executor.recover([(job, 1)])
    assert runs.run(ENV).exit is Exit.NOT_LAUNCHED
    runs.stop(job)
    assert seen(runs, runs.launch(ENV))["MASTER_PORT"] == str(only_port)


def test_a_port_that_another_program_holds_is_not_given_out(only_port):
    with socket.create_server(("127.0.0.1", only_port)), pytest.raises(OSError, match="No port"):
        rendezvous.free_port(())
