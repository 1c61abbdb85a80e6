"""What both examples need in order to carry on exactly where they stopped. Copy this file beside your script."""

import os
import random
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import torch
import torch.distributed as dist
from torch.utils.data import DataLoader, Dataset

from rota import job


class Batches:
    """This worker's share of `count` batches, shuffled anew at each pass over the data.

    The order follows from the seed and the position alone, so resuming reads nothing that it has seen.
    """

    def __init__(self, dataset: Dataset, size: int, count: int, seed: int = 0, workers: int = 0) -> None:
        if len(dataset) < size or size % dist.get_world_size():
            raise ValueError(f"A batch of {size} must fit in the data, and divide evenly among the workers.")
        self.dataset, self.size, self.count, self.seed, self.workers = dataset, size, count, seed, workers
        self.position = 0

    def __len__(self) -> int:
        return self.count

    def __iter__(self) -> Iterator:
        # Without a generator of its own, a loader draws from the global one each time that it starts.
        loader = DataLoader(
            self.dataset, batch_sampler=self._indexes(), num_workers=self.workers, generator=torch.Generator()
        )
        for batch in loader:
            self.position += 1  # counted here, since the loader reads ahead
            yield batch

    def _indexes(self) -> Iterator[list[int]]:
        order = None
        for position in range(self.position, self.count):
            epoch, batch = divmod(position, len(self.dataset) // self.size)
            if order is None or batch == 0:
                order = np.random.default_rng([self.seed, epoch]).permutation(len(self.dataset))
            yield order[batch * self.size : (batch + 1) * self.size][dist.get_rank() :: dist.get_world_size()].tolist()

    def state_dict(self) -> dict:
        return {"position": self.position}

    def load_state_dict(self, state: dict) -> None:
        self.position = state["position"]


def agree(device: torch.device, next_save: float) -> tuple[bool, bool]:
    """Whether to stop, and whether to save. Every worker asks at every step, and all get the same answer.

    Left to themselves, one would start to save while another waited for it in the next step.
    """
    votes = torch.tensor([job.should_stop(), time.monotonic() >= next_save], dtype=torch.int32, device=device)
    dist.all_reduce(votes)
    stop, due = map(bool, votes.tolist())
    return stop, stop or due


def gather_random_states() -> list[dict]:
    """Those of every worker, by rank. All must call this."""
    kind, key, *rest = np.random.get_state()
    own = {"python": random.getstate(), "numpy": (kind, key.tolist(), *rest), "torch": torch.get_rng_state()}
    if torch.cuda.is_available():
        own["cuda"] = torch.cuda.get_rng_state()
    states = [None] * dist.get_world_size()
    dist.all_gather_object(states, own)
    return states


def restore_random_state(states: list[dict]) -> None:
    if len(states) != dist.get_world_size():
        return  # With another number of workers the run goes on, but cannot repeat the same draws.
    own = states[dist.get_rank()]
    random.setstate(own["python"])
    np.random.set_state(own["numpy"])
    torch.set_rng_state(own["torch"])
    if "cuda" in own and torch.cuda.is_available():
        torch.cuda.set_rng_state(own["cuda"])


def save_atomically(path: Path, write: Callable[[Path], None]) -> None:
    """A crash at any moment leaves a whole checkpoint: the old one or the new. All workers must call this."""
    partial = path.with_name(f"{path.name}.partial")
    path.parent.mkdir(parents=True, exist_ok=True)
    write(partial)
    if dist.get_rank() == 0:
        with partial.open("rb") as file:
            os.fsync(file.fileno())
        partial.replace(path)
        job.checkpointed()
    dist.barrier()  # so that no worker exits before the checkpoint is safe
