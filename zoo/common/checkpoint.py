"""One training stage's state in one safetensors file."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save_file
from torch import Tensor, nn


@dataclass
class Position:
    """How far a stage has come."""

    step: int = 0
    finished: bool = False
    best_loss: float | None = None
    best_step: int | None = None
    stale: int = 0
    """Validations since the best."""
    validations: list[list[float]] = field(default_factory=list)
    """Each one's step and loss."""


@dataclass(frozen=True)
class Checkpoint:
    """Saves and restores a stage, so that an interrupted fit can go on. Without a `folder` it does nothing."""

    folder: Path | None
    stage: str
    model: nn.Module
    optimiser: torch.optim.Optimizer
    scaler: torch.GradScaler
    losses: Tensor
    """Of every step."""

    def save(self, position: Position, best: dict[str, Tensor]) -> None:
        """Replace the stage's file in one step. `best` is the model's best state so far."""
        if self.folder is None:
            return
        groups = {"model": self.model.state_dict(), "history": {"losses": self.losses}}
        if not position.finished:
            groups |= {"best": best, **self.optimiser.state_dict()["state"]}
        # Copied, because safetensors refuses tensors that share memory or are not contiguous.
        tensors = {
            f"{group}/{name}": tensor.to("cpu", copy=True).contiguous()
            for group, members in groups.items()
            for name, tensor in members.items()
            if tensor is not None
        }
        metadata = {"position": json.dumps(asdict(position)), "scaler": json.dumps(self.scaler.state_dict())}
        self.folder.mkdir(parents=True, exist_ok=True)
        partial = self.folder / f"{self.stage}.partial"
        save_file(tensors, partial, metadata)
        partial.replace(self.folder / f"{self.stage}.safetensors")

    def load(self) -> tuple[Position, dict[str, Tensor]]:
        """Restore the model, optimiser, scaler and losses, and return the position and the best state so far."""
        if self.folder is None or not (path := self.folder / f"{self.stage}.safetensors").exists():
            return Position(), {}
        groups: dict[str, dict[str, Any]] = {}
        with safe_open(path, "pt") as file:
            metadata = file.metadata()
            for key in file.keys():  # noqa: SIM118 (not a dict)
                group, _, name = key.partition("/")
                groups.setdefault(group, {})[name] = file.get_tensor(key).clone()
        self.model.load_state_dict(groups.pop("model"))
        self.losses.copy_(groups.pop("history")["losses"])
        best = groups.pop("best", {})
        state = {int(parameter): members for parameter, members in groups.items()}
        self.optimiser.load_state_dict(self.optimiser.state_dict() | {"state": state})
        # Fused optimisers walk raw memory, so their state must be laid out like its parameter.
        for parameter, members in self.optimiser.state.items():
            for name, tensor in members.items():
                if tensor.ndim > 1 and tensor.shape == parameter.shape:
                    members[name] = torch.empty_like(parameter).copy_(tensor)
        if scaler := json.loads(metadata["scaler"]):
            self.scaler.load_state_dict(scaler)
        return Position(**json.loads(metadata["position"])), best
