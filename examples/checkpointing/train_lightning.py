"""Lightning that loses no step to preemption.

rota run --nodes 2 --gpus 16 -- torchrun train_lightning.py run1/last.ckpt
"""

import os
import signal
import sys
import time
from pathlib import Path

import lightning
import torch
import toy
from resumable import Batches, agree, gather_random_states, restore_random_state, save_atomically

from rota import job


class RotaCheckpoint(lightning.Callback):
    """Saves every so many seconds, at the last step, and when Rota says to stop."""

    def __init__(self, path: Path, every: float) -> None:
        self.path, self.every = path, every
        self.random_states = []
        self.on_sigterm = signal.getsignal(signal.SIGTERM)

    def on_train_start(self, trainer, module) -> None:
        # Lightning's own handler saves nothing, and starts a collective in the midst of whatever else is under way.
        signal.signal(signal.SIGTERM, self.on_sigterm)
        if self.random_states:
            restore_random_state(self.random_states)
            module.print(f"resumed at step {trainer.global_step}")
        self.step, self.next_save = trainer.global_step, time.monotonic() + self.every

    def on_train_batch_end(self, trainer, module, *_) -> None:
        job.heartbeat()
        if trainer.global_step == self.step:
            return  # gradients are being accumulated, and a checkpoint would not hold them
        self.step = trainer.global_step
        stop, save_now = agree(module.device, self.next_save)
        if save_now or self.step == trainer.max_steps:
            save_atomically(self.path, trainer.save_checkpoint)
            module.print(f"saved step {self.step}")
            self.next_save = time.monotonic() + self.every
        if stop and self.step < trainer.max_steps:
            sys.exit()  # Rota runs the same command again

    def on_validation_batch_end(self, *_) -> None:
        job.heartbeat()

    def state_dict(self) -> dict:
        return {"random": gather_random_states()}

    def load_state_dict(self, state: dict) -> None:
        self.random_states = state["random"]


class Model(lightning.LightningModule):
    def __init__(self) -> None:
        super().__init__()
        self.network = toy.network()

    def train_dataloader(self) -> Batches:
        # Lightning saves and restores the position of any loader that has a state_dict.
        return Batches(toy.dataset(), toy.BATCH_SIZE, self.trainer.max_steps * self.trainer.accumulate_grad_batches)

    def training_step(self, batch, _index) -> torch.Tensor:
        inputs, targets = batch
        loss = torch.nn.functional.mse_loss(self.network(inputs), targets)
        if (step := self.global_step + 1) % 1000 == 0:
            self.print(f"step {step}: loss {loss.item():.3f}")
        return loss

    def configure_optimizers(self) -> dict:
        optimizer = torch.optim.AdamW(self.parameters(), lr=1e-2)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, self.trainer.max_steps)
        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}


if __name__ == "__main__":
    args = toy.arguments()
    torch.manual_seed(int(os.environ["RANK"]))  # each has its own dropout; the weights are copied from rank 0
    trainer = lightning.Trainer(
        strategy="ddp",
        devices=int(os.environ["LOCAL_WORLD_SIZE"]),
        num_nodes=int(os.environ["GROUP_WORLD_SIZE"]),
        max_steps=args.steps,
        callbacks=[RotaCheckpoint(args.checkpoint, args.save_every)],
        enable_checkpointing=False,
        enable_progress_bar=False,
        logger=False,
    )
    trainer.fit(Model(), ckpt_path=args.checkpoint if args.checkpoint.exists() else None)
    job.finished()
