"""Stands in for your model, data and settings. It downloads nothing."""

import argparse
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import TensorDataset

BATCH_SIZE = 96  # over all workers


def arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description="Start this with torchrun.")
    parser.add_argument("checkpoint", type=Path, help="resumed if it exists; on storage that all nodes share")
    parser.add_argument("--steps", type=int, default=20_000)
    parser.add_argument("--save-every", type=float, default=600, metavar="SECONDS")
    args = parser.parse_args()
    args.checkpoint.parent.mkdir(parents=True, exist_ok=True)  # a bad path fails now, and not at the first save
    return args


def dataset() -> TensorDataset:
    inputs = torch.randn(4096, 16, generator=torch.Generator().manual_seed(0))
    return TensorDataset(inputs, inputs.sin().sum(dim=1, keepdim=True))


def network() -> nn.Module:
    return nn.Sequential(nn.Linear(16, 64), nn.ReLU(), nn.Dropout(0.1), nn.Linear(64, 1))
