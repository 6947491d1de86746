"""The one training loop, for every network in the zoo.

    seed_torch(context)                  # before building, so that the initial weights repeat
    model = Network().to(context.device)
    train(model, torch.optim.Adam(model.parameters()), loss, context, items=80, batch_size=8, epochs=5)
    return to_weights(model)             # zoo.common.networks

All randomness in a step derives from the seed, the stage's name and the step's number. A checkpoint
therefore needs no generator state, and on a CPU a resumed fit equals an uninterrupted one bit for bit.
"""

import math
import time
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from harness.contract import Context
from zoo.common.checkpoint import Checkpoint, Position
from zoo.common.device import computing_in, half_precision

CHECKPOINT_SECONDS = 60.0
# Reading a loss waits for the GPU, so the loop looks only after so many steps or, where they are slow, so much time.
LOOK_STEPS, LOOK_SECONDS = 100, 1.0
LOSS_SPANS = 20

Loss = Callable[[np.ndarray, torch.Generator], Tensor]
"""From a batch's item indices, and a CPU generator for its augmentation, to a scalar."""


class TrainingError(RuntimeError):
    """A fit that cannot go on. The message gives the cause and what to change."""


@dataclass(frozen=True)
class EarlyStopping:
    """Ends training when the validation loss no longer improves."""

    validate: Callable[[], float]
    """A validation loss (lower is better), called in evaluation mode, in float32, without gradients."""
    patience: int
    """Stop after this many validations in a row without a new best."""
    every: int | None = None
    """Steps between validations; by default, one epoch. The last step is always validated."""


def train(
    model: nn.Module,
    optimiser: torch.optim.Optimizer,
    loss: Loss,
    context: Context,
    *,
    items: int,
    batch_size: int,
    epochs: int | None = None,
    steps: int | None = None,
    weights: np.ndarray | None = None,
    schedule: Callable[[float], float] | None = None,
    stopping: EarlyStopping | None = None,
    stage: str = "network",
    share: tuple[float, float] = (0.0, 1.0),
    half_on_cpu: bool = False,
) -> Position:
    """Train `model`, which is already on `context.device`, and leave it in evaluation mode.

    Training ends after `epochs` or `steps`, whichever comes first (None or 0 sets no limit). With
    `weights`, items are drawn with replacement in proportion to them. `schedule` maps the share of steps
    taken to a factor on the learning rate. With `stopping`, the best validated state is restored.
    `stage` names the checkpoint, and `share` is the span of `context.progress` that this call covers.
    The training loss is recorded as `<stage>_loss`: its mean over each twentieth of the steps. Each validation
    is recorded in `<stage>_validation_loss`. The report draws both.

    A GPU always trains in half precision. With `half_on_cpu`, so does a processor that has bfloat16. Ask for that
    only where every convolution's input is at least 2×2, or 3×3×3: on smaller ones, oneDNN's gradients can be wrong.
    """
    if items < 1:
        raise TrainingError(f"There is nothing to train the {stage} on: the fold has no usable lesion.")
    if not (epochs or steps):
        raise ValueError("give epochs or steps")
    per_epoch = math.ceil(items / batch_size)
    total = min(limit for limit in ((epochs or 0) * per_epoch, steps) if limit)
    rates = [group["lr"] for group in optimiser.param_groups]
    device = context.device
    precision = half_precision(device) if device == "cuda" or half_on_cpu else None
    scaler = torch.GradScaler("cuda", enabled=precision == torch.float16)
    losses = torch.zeros(total, device=device)
    checkpoint = Checkpoint(context.checkpoint_dir, stage, model, optimiser, scaler, losses)

    with explain_out_of_memory(f"training the {stage}", context):
        at, best = checkpoint.load()
        batches = _batches(items, batch_size, weights, _derive(context.seed, stage), at.step)
        saved = looked = time.monotonic()
        model.train()
        while not at.finished:
            if schedule:
                for group, rate in zip(optimiser.param_groups, rates, strict=True):
                    group["lr"] = rate * schedule(at.step / total)
            _seed_dropout(_derive(context.seed, stage, at.step, 1), device)
            generator = torch.Generator().manual_seed(_derive(context.seed, stage, at.step, 2))
            optimiser.zero_grad()
            with computing_in(precision, device):
                value = loss(next(batches), generator)
            scaler.scale(value).backward()
            scaler.step(optimiser)
            scaler.update()
            losses[at.step] = value.detach()
            at.step += 1
            at.finished = at.step == total

            validates = stopping and (at.finished or at.step % (stopping.every or per_epoch) == 0)
            if not (at.finished or validates or at.step % LOOK_STEPS == 0 or time.monotonic() - looked >= LOOK_SECONDS):
                continue
            _require_finite_losses(losses, stage)
            if stopping and validates:
                best = _validate(model, stopping, at, stage) or best
            if at.finished and best:
                model.load_state_dict(best)
            if at.finished or time.monotonic() - saved >= CHECKPOINT_SECONDS:
                _require_finite_weights(model, stage, at.step)
                checkpoint.save(at, best)
                saved = time.monotonic()
            context.progress(share[0] + (share[1] - share[0]) * at.step / total)
            looked = time.monotonic()

    spans = losses[: at.step].tensor_split(min(LOSS_SPANS, at.step))
    context.record(f"{stage}_loss", [round(span.mean().item(), 4) for span in spans])
    if at.validations:
        context.record(f"{stage}_validation_loss", at.validations)
    optimiser.zero_grad()
    model.eval()
    context.progress(share[1])
    return at


def seed_torch(context: Context, stage: str = "network") -> None:
    """Call before building each stage's model: it fixes the initial weights and the thread count."""
    torch.set_num_threads(context.threads)
    torch.backends.cudnn.deterministic = True
    torch.backends.cudnn.allow_tf32 = False  # Jobs turn TF32 off through their environment; a program may call this.
    torch.manual_seed(_derive(context.seed, stage))


def balanced(labels: np.ndarray) -> np.ndarray:
    """Sampling weights under which every class is drawn equally often."""
    _, inverse, counts = np.unique(labels, return_inverse=True, return_counts=True)
    return 1.0 / counts[inverse]


def cosine(fraction: float) -> float:
    """A schedule that falls from the full learning rate to none."""
    return (1 + math.cos(math.pi * fraction)) / 2


@contextmanager
def explain_out_of_memory(doing: str, context: Context) -> Iterator[None]:
    """Turn running out of memory into a `TrainingError` that says what to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator raises a plain RuntimeError.
        if not isinstance(error, MemoryError | torch.OutOfMemoryError) and "CPUAllocator" not in str(error):
            raise
        raise TrainingError(
            f"Out of memory on {context.device} while {doing}. Lower the batch or image size in the "
            "entry's entry.toml, run fewer jobs at once (--jobs 1), or use --budget quick."
        ) from error


def _batches(items: int, batch_size: int, weights: np.ndarray | None, seed: int, start: int) -> Iterator[np.ndarray]:
    """Batches from step `start` on. Each is full, because batch norm cannot take a leftover of one."""
    shape = (math.ceil(items / batch_size), batch_size)
    epoch, skip = divmod(start, shape[0])
    while True:
        random = np.random.default_rng([seed, epoch])
        if weights is None:
            yield from np.resize(random.permutation(items), shape)[skip:]
        else:
            yield from random.choice(items, shape, p=weights / weights.sum())[skip:]
        epoch, skip = epoch + 1, 0


def _derive(seed: int, stage: str, *more: int) -> int:
    return int(np.random.SeedSequence([seed, zlib.crc32(stage.encode()), *more]).generate_state(1)[0])


def _seed_dropout(seed: int, device: str) -> None:
    # torch.manual_seed visits every backend, which is too slow for each step of a small network.
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed_all(seed)


def _validate(model: nn.Module, stopping: EarlyStopping, at: Position, stage: str) -> dict[str, Tensor] | None:
    """Notes the outcome in `at`. Returns the model's state if it is the best so far."""
    model.eval()
    with torch.no_grad():
        score = float(stopping.validate())
    model.train()
    _require_finite(score, f"The {stage}'s validation loss", at.step)
    at.validations.append([at.step, round(score, 4)])
    if at.best_loss is None or score < at.best_loss:
        at.best_loss, at.best_step, at.stale = score, at.step, 0
        return {name: tensor.to("cpu", copy=True) for name, tensor in model.state_dict().items()}
    at.stale += 1
    at.finished |= at.stale >= stopping.patience
    return None


def _require_finite_losses(losses: Tensor, stage: str) -> None:
    for step in (~losses.isfinite()).nonzero()[:1, 0].tolist():
        _require_finite(losses[step].item(), f"The {stage}'s loss", step + 1)


def _require_finite_weights(model: nn.Module, stage: str, step: int) -> None:
    """No loss follows the last step, and a segmenter of NaNs would pass for one that finds nothing."""
    # Other buffers are left alone: an attention mask holds -inf on purpose.
    statistics = [(name, buffer) for name, buffer in model.named_buffers() if "running_" in name]
    for name, tensor in (*model.named_parameters(), *statistics):
        if tensor.numel():
            _require_finite(tensor.detach().abs().max().item(), f"The {stage}'s {name}", step)


def _require_finite(value: float, what: str, step: int) -> None:
    if not math.isfinite(value):
        raise TrainingError(
            f"{what} became {'NaN' if math.isnan(value) else 'infinite'} at step {step}. Lower the "
            "learning rate in the entry's entry.toml, and check the images for NaN or infinite voxels."
        )
