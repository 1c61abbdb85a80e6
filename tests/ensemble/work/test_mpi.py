"""A real MPI over two nodes, which are emulated by two pools with loopback addresses of their own."""

import shutil
import subprocess
from pathlib import Path

import pytest

from rota._ensemble.work.board import Gang, WorkerSetup
from rota._ensemble.work.output import read_output
from rota._ensemble.work.parcels import pack_commands
from tests.support.pools import CPU, Driver, is_gone

ADDRESSES = ("127.0.0.1", "127.0.0.2")
PROGRAM = r"""
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    int rank, sum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Allreduce(&rank, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
    printf("rank %d sum %d gpu %s\n", rank, sum, getenv("CUDA_VISIBLE_DEVICES"));
    MPI_Finalize();
    return rank == 3 && atoi(getenv("ROTA_TASK_ATTEMPT")) == 1;
}
"""
needs_mpi = pytest.mark.skipif(not (shutil.which("mpiexec") and shutil.which("mpicc")), reason="no MPI is installed")


@pytest.fixture
def nodes(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("UCX_TLS", "self,sm")  # ranks talk through memory, and not through the machine's network
    setup = WorkerSetup.here(tmp_path / "output")
    drivers = [Driver(setup, "first"), Driver(setup, "second")]
    yield drivers
    for driver in drivers:
        driver.pool.close()


def start_on(nodes, command, **options):
    for index, node in enumerate(nodes):
        gang, limits = Gang(ADDRESSES, index), {} if index else options
        node.start(pack_commands([command], ranks=2), cpus=(CPU, CPU), gpus=(f"GPU-{index}",), gang=gang, **limits)


@needs_mpi
def test_ranks_on_two_nodes_work_together_each_with_its_nodes_gpus_and_are_retried(nodes):
    subprocess.run(["mpicc", "-xc", "-", "-o", "sum"], input=PROGRAM, text=True, check=True)
    start_on(nodes, ["./sum"], retries=1)
    nodes[0].step_until(lambda: nodes[0].results)
    assert nodes[0].results == {0: None}
    assert nodes[1].pool.stop(0, [(0, 1)]) == []
    nodes[0].pool.close()
    lines = sorted(line for line in read_output(nodes[0].output, 0).decode().splitlines() if line.startswith("rank"))
    assert lines == [f"rank {rank} sum 6 gpu GPU-{rank // 2}" for rank in range(4)]


@needs_mpi
def test_ranks_end_with_their_managers(nodes):
    start_on(nodes, "touch rank-$$; exec sleep 600")
    nodes[0].step_until(lambda: nodes[0].results or len(list(Path().glob("rank-*"))) == 4)
    assert not nodes[0].results
    nodes[0].pool.stop(0, [(0, 1)])
    nodes[0].step_until(lambda: all(is_gone(path.name[5:]) for path in Path().glob("rank-*")))


@pytest.mark.parametrize(
    ("launcher", "said"),
    [
        ("echo -N{nodes} -n {ranks} -w {addresses}", "-N2 -n 6 -w 127.0.0.1,127.0.0.2 program a b"),
        ("echo {rank}", "unknown placeholder, 'rank'"),
    ],
)
def test_the_launcher_is_a_template(tmp_path, monkeypatch, launcher, said):
    monkeypatch.setenv("ROTA_MPI_LAUNCHER", launcher)
    driver = Driver(WorkerSetup.here(tmp_path))
    [failure] = driver.run(pack_commands([["program", "a b"]], ranks=3), gang=Gang(ADDRESSES, 0))
    driver.pool.close()
    assert said in (failure.message if failure else read_output(tmp_path, 0).decode())
