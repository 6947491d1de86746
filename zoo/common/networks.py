"""Moves a network's parameters between torch, the contract's `Weights` and pretrained files."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.contract import Context, Weights

Network = TypeVar("Network", bound=nn.Module)


def to_weights(model: nn.Module, prefix: str = "network.") -> dict[str, np.ndarray]:
    """Copies the model's parameters and buffers into NumPy arrays, for `fit` to return.

    >>> list(to_weights(nn.Linear(2, 1)))
    ['network.weight', 'network.bias']
    """
    return {prefix + name: tensor.cpu().numpy().copy() for name, tensor in model.state_dict().items()}


def from_weights(model: Network, weights: Weights, context: Context, prefix: str = "network.") -> Network:
    """Loads what `to_weights` saved into `model`, and returns it on the context's device, ready to predict."""
    torch.set_num_threads(context.threads)
    model.load_state_dict({name: torch.tensor(weights[prefix + name]) for name in model.state_dict()})
    return model.to(context.device).eval().requires_grad_(False)


def read_pretrained(context: Context, name: str) -> dict[str, Tensor]:
    """Reads the state dict in the entry's `[pretrained.<name>]` file, for `load_state_dict`."""
    if name not in context.pretrained:
        raise FileNotFoundError(
            f"The pretrained weights {name!r} were not provided. List them under [pretrained.{name}] in "
            "entry.toml; the network never starts from random weights in their place."
        )
    path = Path(context.pretrained[name])
    if path.suffix == ".safetensors":
        return load_file(path)
    return torch.load(path, map_location="cpu", weights_only=True)
