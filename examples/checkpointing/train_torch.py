"""Plain PyTorch that loses no step to preemption.

rota run --nodes 2 --gpus 16 -- torchrun train_torch.py run1/last.pt
"""

import os
import time
from argparse import Namespace
from pathlib import Path

import torch
import torch.distributed as dist
import toy
from resumable import Batches, agree, gather_random_states, restore_random_state, save_atomically
from torch.nn.parallel import DistributedDataParallel

from rota import job


def say(text: str) -> None:
    if dist.get_rank() == 0:
        print(text)


def save(path: Path, parts: dict) -> None:
    state = {name: part.state_dict() for name, part in parts.items()} | {"random": gather_random_states()}
    save_atomically(path, lambda partial: torch.save(state, partial) if dist.get_rank() == 0 else None)


def load(path: Path, parts: dict) -> None:
    state = torch.load(path, map_location="cpu")
    for name, part in parts.items():
        part.load_state_dict(state[name])
    restore_random_state(state["random"])


def train(args: Namespace, device: torch.device) -> None:
    torch.manual_seed(dist.get_rank())  # each has its own dropout; the weights are copied from rank 0
    model = DistributedDataParallel(toy.network().to(device))
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-2)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, args.steps)
    batches = Batches(toy.dataset(), toy.BATCH_SIZE, args.steps)
    parts = {"model": model.module, "optimizer": optimizer, "schedule": schedule, "batches": batches}
    if args.checkpoint.exists():
        load(args.checkpoint, parts)
        say(f"resumed at step {batches.position}")

    next_save = time.monotonic() + args.save_every
    for step, (inputs, targets) in enumerate(batches, start=batches.position + 1):
        loss = torch.nn.functional.mse_loss(model(inputs.to(device)), targets.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        schedule.step()
        job.heartbeat()
        if step % 1000 == 0:
            say(f"step {step}: loss {loss.item():.3f}")

        stop, save_now = agree(device, next_save)
        if save_now or step == args.steps:
            save(args.checkpoint, parts)
            say(f"saved step {step}")
            next_save = time.monotonic() + args.save_every
        if stop and step < args.steps:
            return  # Rota runs the same command again
    job.finished()


if __name__ == "__main__":
    args = toy.arguments()
    if torch.cuda.is_available():
        device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(device)
        dist.init_process_group("nccl", device_id=device)
    else:
        device = torch.device("cpu")
        dist.init_process_group("gloo")
    train(args, device)
    dist.destroy_process_group()
