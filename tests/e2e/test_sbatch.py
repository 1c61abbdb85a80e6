"""`rota run train.sbatch`, on emulated nodes."""

from tests.support.pytorch import QUICK_START, needs_torch
from tests.support.runs import PATH, PATIENCE, until

TORCHRUN = """\
#!/bin/bash
#SBATCH --job-name=ddp
#SBATCH --account=pretrain
#SBATCH --partition=gpu
#SBATCH --nodes=2
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:h100:1
#SBATCH --time=00:10:00
#SBATCH --output=%x-%j.out

head_node=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes "$SLURM_NNODES" --nproc_per_node 1 --rdzv_id "$SLURM_JOB_ID" \\
    --rdzv_backend c10d --rdzv_endpoint "$head_node:$MASTER_PORT" train.py
"""
TRAIN = """
import torch, torch.distributed as dist
dist.init_process_group("gloo")
total = torch.tensor(dist.get_rank() + 1)
dist.all_reduce(total)
print(f"rank {dist.get_rank()} has {total}")
dist.barrier()
dist.destroy_process_group()
"""
RESUMES = """\
#!/bin/bash
#SBATCH -A vision -p gpu --signal=USR1@60 -o resumes.out
echo "start ${SLURM_RESTART_COUNT:-0} $1"
[ -n "$SLURM_RESTART_COUNT" ] && exit 5
srun bash -c 'trap "echo saved; exit" USR1; exec 2> /dev/null; echo ready; while :; do sleep 0.05; done'
"""


@needs_torch
def test_a_two_node_script_with_srun_torchrun_runs_unchanged(lab):
    lab.write("ddp.sbatch", TORCHRUN)
    lab.write("train.py", TRAIN)
    said = lab("run", "ddp.sbatch", PATH=PATH, **QUICK_START).stdout
    [output] = lab.folder.glob("ddp-*.out")
    for rank in (0, 1):
        assert f"rank {rank} has 3" in said
        assert f"rank {rank} has 3" in output.read_text()


def test_a_script_is_copied_and_after_a_requeue_runs_again_knowing_so(lab):
    script = lab.folder / "resumes.sh"
    script.write_bytes(RESUMES.replace("\n", "\r\n").encode("utf-8-sig"))
    submitted = lab("run", "--detach", "--gpus", 1, "resumes.sh", "--fast")
    script.unlink()
    job = int(submitted.stdout)
    assert "resumes.sh, line 2: --partition is ignored" in submitted.stderr
    until(lambda: "ready" in lab.log(job))

    lab("requeue", job)

    ended = lab.client.wait(job, PATIENCE)
    assert (ended.exit_code, ended.gpus, ended.name) == (5, 1, "resumes.sh")
    said = (lab.folder / "resumes.out").read_text().splitlines()
    assert said == ["start 0 --fast", "ready", "saved", "start 1 --fast"]


def test_a_cancelled_script_does_not_get_the_signal_on_which_it_might_submit_itself_again(lab):
    script = "#SBATCH -A vision --signal=B:USR1\ntrap 'echo USR1' USR1; trap 'echo TERM; exit' TERM\n"
    lab.write("again.sbatch", script + "echo ready; sleep 600 & wait")
    job = int(lab("run", "--detach", "again.sbatch").stdout)
    lab.until_ready(job)
    lab.client.cancel(job)
    assert lab.client.wait(job, PATIENCE).signal == "SIGTERM"
    assert lab.log(job).split() == ["ready", "TERM"]
