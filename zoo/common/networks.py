"""Moving a network's parameters between torch, the contract's `Weights` and pretrained files."""

from pathlib import Path
from typing import TypeVar

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from harness.contract import Context, Weights

Network = TypeVar("Network", bound=nn.Module)


def to_weights(model: nn.Module, prefix: str = "network.") -> dict[str, np.ndarray]:
    """The model's parameters and buffers as NumPy arrays, for `fit` to return."""
    return {prefix + name: tensor.cpu().numpy().copy() for name, tensor in model.state_dict().items()}


def from_weights(model: Network, weights: Weights, context: Context, prefix: str = "network.") -> Network:
    """`model` with the saved parameters, on the context's device and ready to predict."""
    torch.set_num_threads(context.threads)
    model.load_state_dict({name: torch.tensor(weights[prefix + name]) for name in model.state_dict()})
    return model.to(context.device).eval().requires_grad_(False)


def read_pretrained(context: Context, name: str) -> dict[str, Tensor]:
    """The state dict in the entry's `[pretrained.<name>]` file, for `load_state_dict`."""
    if name not in context.pretrained:
        raise FileNotFoundError(
            f"The pretrained weights {name!r} were not provided. List them under [pretrained.{name}] in "
            "entry.toml; the network never starts from random weights in their place."
        )
    path = Path(context.pretrained[name])
    return load_file(path) if path.suffix == ".safetensors" else torch.load(path, map_location="cpu", weights_only=True)
