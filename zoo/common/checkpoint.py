"""Keeps the state of one training stage in one safetensors file, so that an interrupted fit can resume."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn

_TensorGroups = dict[Any, dict[str, Tensor]]
"""Named tensors in groups: `model`, `history`, `best`, and the optimiser's state under each parameter's number."""


@dataclass
class Position:
    """How far the training of a stage has come."""

    step: int = 0
    """The number of steps taken."""
    finished: bool = False
    best_loss: float | None = None
    """The lowest validation loss so far."""
    best_step: int | None = None
    stale: int = 0
    """The number of validations since the best one."""
    validations: list[list[float]] = field(default_factory=list)
    """The step and the loss of each validation."""


@dataclass(frozen=True)
class Checkpoint:
    """Saves and restores a stage, so that an interrupted fit can resume. Without a `folder` it does nothing."""

    folder: Path | None
    stage: str
    model: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.GradScaler
    losses: Tensor
    """The training loss of every step."""

    def save(self, position: Position, best: dict[str, Tensor]) -> None:
        """Replaces the stage's file atomically. `best` is the model's best state so far."""
        if self.folder is None:
            return
        groups: _TensorGroups = {"model": self.model.state_dict(), "history": {"losses": self.losses}}
        if not position.finished:
            groups["best"] = best
            groups.update(self.optimiser.state_dict()["state"])
        metadata = {"position": json.dumps(asdict(position)), "scaler": json.dumps(self.scaler.state_dict())}

        self.folder.mkdir(parents=True, exist_ok=True)
        partial_file = self.folder / f"{self.stage}.partial"
        _write_groups(partial_file, groups, metadata)
        partial_file.replace(self.folder / f"{self.stage}.safetensors")

    def load(self) -> tuple[Position, dict[str, Tensor]]:
        """Restores the model, optimiser, scaler and losses, and returns the position and the best state so far."""
        if self.folder is None:
            return Position(), {}
        path = self.folder / f"{self.stage}.safetensors"
        if not path.exists():
            return Position(), {}

        groups, metadata = _read_groups(path)
        self.model.load_state_dict(groups.pop("model"))
        self.losses.copy_(groups.pop("history")["losses"])
        best = groups.pop("best", {})
        self._restore_optimiser(groups)
        if scaler_state := json.loads(metadata["scaler"]):
            self.scaler.load_state_dict(scaler_state)
        return Position(**json.loads(metadata["position"])), best

    def _restore_optimiser(self, groups: _TensorGroups) -> None:
        state = {int(parameter_number): tensors for parameter_number, tensors in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # Fused optimisers read raw memory, so each tensor of their state needs the same memory layout as its parameter.
        for parameter, tensors in self.optimiser.state.items():
            for name, tensor in tensors.items():
                if tensor.ndim > 1 and tensor.shape == parameter.shape:
                    tensors[name] = torch.empty_like(parameter).copy_(tensor)


def _write_groups(path: Path, groups: _TensorGroups, metadata: dict[str, str]) -> None:
    """Writes each tensor under the key `group/name`."""
    by_key = {}
    for group, tensors in groups.items():
        for name, tensor in tensors.items():
            if tensor is not None:
                # Copied, because safetensors refuses tensors that share memory or are not contiguous.
                by_key[f"{group}/{name}"] = tensor.to("cpu", copy=True).contiguous()
    save_file(by_key, path, metadata)


def _read_groups(path: Path) -> tuple[_TensorGroups, dict[str, str]]:
    """Reads the groups and the metadata that `_write_groups` wrote."""
    groups: _TensorGroups = {}
    with safe_open(path, "pt") as file:
        for key in file.keys():  # noqa: SIM118 (not a dict)
            group, _, name = key.partition("/")
            groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        return groups, file.metadata()
