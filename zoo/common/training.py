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

CHECKPOINT_SECONDS = 60.0  # The least time between two checkpoints.
# Reading a loss waits for the GPU. So the loop checks the losses and reports its progress only after this many steps
# or, where steps are slow, after this much time.
STEPS_BETWEEN_CHECKS = 100
SECONDS_BETWEEN_CHECKS = 1.0
LOSS_SPANS = 20  # The training loss is recorded as its mean over each of this many spans of steps.

# Each step has two independent streams of random numbers.
_DROPOUT_STREAM = 1
_AUGMENTATION_STREAM = 2

Loss = Callable[[np.ndarray, torch.Generator], Tensor]
"""A function that takes a batch's item indices and a CPU generator for its augmentation, and returns a scalar loss."""


class TrainingError(RuntimeError):
    """A fit cannot go on. The message gives the cause and what to change."""


@dataclass(frozen=True)
class EarlyStopping:
    """Ends training when the validation loss no longer improves."""

    validate: Callable[[], float]
    """Returns a validation loss (lower is better). It is called in evaluation mode, in float32, without gradients."""
    patience: int
    """Training stops after this many validations in a row without a new best."""
    every: int | None = None
    """The number of steps between validations; by default, one epoch. The last step is always validated."""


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
    """Trains `model`, which is already on `context.device`, and leaves it in evaluation mode.

    `items` is the number of training items. Training ends after `epochs` or `steps`, whichever comes first (None or 0
    sets no limit). With `weights`, items are drawn with replacement in proportion to them. `schedule` maps the share of
    steps taken to a factor on the learning rate. With `stopping`, the best validated state is restored.

    `stage` names the checkpoint, and `share` is the span of `context.progress` that this call covers. The training loss
    is recorded as `<stage>_loss`: its mean over each twentieth of the steps. Each validation is recorded in
    `<stage>_validation_loss`. The report draws both.

    A GPU always trains in half precision. With `half_on_cpu`, so does a processor that has bfloat16. Ask for that
    only where every convolution's input is at least 2×2, or 3×3×3: on smaller ones, oneDNN's gradients can be wrong.
    """
    if items < 1:
        raise TrainingError(f"There is nothing to train the {stage} on: the fold has no usable lesion.")
    steps_per_epoch = math.ceil(items / batch_size)
    total_steps = _total_steps(epochs, steps, steps_per_epoch)
    progress_at_start, progress_at_end = share
    trainer = _Trainer(model, optimiser, context, stage, total_steps, half_on_cpu)

    with explain_out_of_memory(f"training the {stage}", context):
        position = trainer.resume()
        batches = _batches(items, batch_size, weights, _derive_seed(context.seed, stage), position.step)
        last_check = time.monotonic()
        model.train()
        while not position.finished:
            if schedule:
                trainer.scale_learning_rates(schedule(position.step / total_steps))
            trainer.take_step(loss, next(batches))

            should_validate = _is_validation_due(stopping, position, steps_per_epoch)
            if should_validate or _is_check_due(position, last_check):
                trainer.require_finite_losses()
                if stopping and should_validate:
                    trainer.validate(stopping)
                if position.finished:
                    trainer.restore_best_state()
                trainer.save_if_due()
                progress = (progress_at_end - progress_at_start) * position.step / total_steps
                context.progress(progress_at_start + progress)
                last_check = time.monotonic()

    trainer.record_losses()
    optimiser.zero_grad()
    model.eval()
    context.progress(progress_at_end)
    return position


def seed_torch(context: Context, stage: str = "network") -> None:
    """Fixes the initial weights and the number of threads. Call it before you build each stage's model."""
    torch.set_num_threads(context.threads)
    torch.backends.cudnn.deterministic = True
    # A job turns TF32 off through its environment, but a user's own program may call this too.
    torch.backends.cudnn.allow_tf32 = False
    torch.manual_seed(_derive_seed(context.seed, stage))


def balanced(labels: np.ndarray) -> np.ndarray:
    """Returns sampling weights under which every class is drawn equally often.

    >>> balanced(np.array([0, 0, 1])).tolist()
    [0.5, 0.5, 1.0]
    """
    _, class_of_item, class_sizes = np.unique(labels, return_inverse=True, return_counts=True)
    return 1.0 / class_sizes[class_of_item]


def cosine(fraction: float) -> float:
    """A schedule for `train` that falls from the full learning rate to zero."""
    return (1 + math.cos(math.pi * fraction)) / 2


@contextmanager
def explain_out_of_memory(doing: str, context: Context) -> Iterator[None]:
    """Turns running out of memory into a `TrainingError` that says what to change."""
    try:
        yield
    except (MemoryError, RuntimeError) as error:
        # torch's CPU allocator raises a plain RuntimeError.
        is_out_of_memory = isinstance(error, MemoryError | torch.OutOfMemoryError) or "CPUAllocator" in str(error)
        if not is_out_of_memory:
            raise
        raise TrainingError(
            f"Out of memory on {context.device} while {doing}. Lower the batch or image size in the "
            "entry's entry.toml, run fewer jobs at once (--jobs 1), or use --budget quick."
        ) from error


class _Trainer:
    """Holds the state of one stage's training, and does each thing that the loop in `train` asks for."""

    def __init__(
        self,
        model: nn.Module,
        optimiser: torch.optim.Optimizer,
        context: Context,
        stage: str,
        total_steps: int,
        half_on_cpu: bool,
    ) -> None:
        self.model = model
        self.optimiser = optimiser
        self.context = context
        self.stage = stage
        self.total_steps = total_steps
        self.initial_learning_rates = [group["lr"] for group in optimiser.param_groups]
        self.precision = half_precision(context.device) if context.device == "cuda" or half_on_cpu else None
        self.scaler = torch.GradScaler("cuda", enabled=self.precision == torch.float16)
        self.losses = torch.zeros(total_steps, device=context.device)
        self.checkpoint = Checkpoint(context.checkpoint_dir, stage, model, optimiser, self.scaler, self.losses)
        self.position = Position()
        self.best_state: dict[str, Tensor] = {}
        self.last_save = time.monotonic()

    def resume(self) -> Position:
        """Loads the checkpoint, if there is one. The other methods keep the returned position up to date."""
        self.position, self.best_state = self.checkpoint.load()
        return self.position

    def scale_learning_rates(self, factor: float) -> None:
        for group, initial_rate in zip(self.optimiser.param_groups, self.initial_learning_rates, strict=True):
            group["lr"] = initial_rate * factor

    def take_step(self, loss: Loss, batch: np.ndarray) -> None:
        """Updates the model on one batch."""
        device = self.context.device
        _seed_dropout(self._seed_of_step(_DROPOUT_STREAM), device)
        generator = torch.Generator().manual_seed(self._seed_of_step(_AUGMENTATION_STREAM))

        self.optimiser.zero_grad()
        with computing_in(self.precision, device):
            batch_loss = loss(batch, generator)
        self.scaler.scale(batch_loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()

        self.losses[self.position.step] = batch_loss.detach()
        self.position.step += 1
        self.position.finished = self.position.step == self.total_steps

    def validate(self, stopping: EarlyStopping) -> None:
        """Keeps the model's state if its validation loss is the best so far, and finishes when patience runs out."""
        position = self.position
        self.model.eval()
        with torch.no_grad():
            validation_loss = float(stopping.validate())
        self.model.train()
        self._require_finite(validation_loss, "validation loss", position.step)
        position.validations.append([position.step, round(validation_loss, 4)])

        if position.best_loss is None or validation_loss < position.best_loss:
            position.best_loss = validation_loss
            position.best_step = position.step
            position.stale = 0
            self.best_state = {name: tensor.to("cpu", copy=True) for name, tensor in self.model.state_dict().items()}
        else:
            position.stale += 1
            if position.stale >= stopping.patience:
                position.finished = True

    def restore_best_state(self) -> None:
        """Goes back to the state with the lowest validation loss, if there was any validation."""
        if self.best_state:
            self.model.load_state_dict(self.best_state)

    def save_if_due(self) -> None:
        if self.position.finished or time.monotonic() - self.last_save >= CHECKPOINT_SECONDS:
            self._require_finite_weights()
            self.checkpoint.save(self.position, self.best_state)
            self.last_save = time.monotonic()

    def record_losses(self) -> None:
        """Records the training and validation losses for the report."""
        steps_taken = self.position.step
        spans = self.losses[:steps_taken].tensor_split(min(LOSS_SPANS, steps_taken))
        self.context.record(f"{self.stage}_loss", [round(span.mean().item(), 4) for span in spans])
        if self.position.validations:
            self.context.record(f"{self.stage}_validation_loss", self.position.validations)

    def require_finite_losses(self) -> None:
        """Raises a TrainingError that names the first step whose loss was NaN or infinite."""
        bad_indices = (~self.losses.isfinite()).nonzero()
        if len(bad_indices):
            first = int(bad_indices[0])
            self._require_finite(self.losses[first].item(), "loss", step=first + 1)

    def _require_finite_weights(self) -> None:
        """Raises a TrainingError if a weight is NaN or infinite. No loss would show that after the last step.

        Without this check, a segmenter whose weights are NaN would look like one that finds nothing.
        """
        # Other buffers are left alone: an attention mask holds -inf on purpose.
        running_statistics = [(name, buffer) for name, buffer in self.model.named_buffers() if "running_" in name]
        for name, tensor in [*self.model.named_parameters(), *running_statistics]:
            if tensor.numel():
                self._require_finite(tensor.detach().abs().max().item(), name, self.position.step)

    def _require_finite(self, value: float, quantity: str, step: int) -> None:
        if math.isfinite(value):
            return
        fault = "NaN" if math.isnan(value) else "infinite"
        raise TrainingError(
            f"The {self.stage}'s {quantity} became {fault} at step {step}. Lower the "
            "learning rate in the entry's entry.toml, and check the images for NaN or infinite voxels."
        )

    def _seed_of_step(self, stream: int) -> int:
        return _derive_seed(self.context.seed, self.stage, self.position.step, stream)


def _total_steps(epochs: int | None, steps: int | None, steps_per_epoch: int) -> int:
    """Returns the lower of the two limits, in steps."""
    limits = []
    if epochs:
        limits.append(epochs * steps_per_epoch)
    if steps:
        limits.append(steps)
    if not limits:
        raise ValueError("give epochs or steps")
    return min(limits)


def _is_validation_due(stopping: EarlyStopping | None, position: Position, steps_per_epoch: int) -> bool:
    if stopping is None:
        return False
    interval = stopping.every or steps_per_epoch
    return position.finished or position.step % interval == 0


def _is_check_due(position: Position, last_check: float) -> bool:
    """Whether it is time to check the losses, to report progress, and perhaps to save a checkpoint."""
    if position.finished or position.step % STEPS_BETWEEN_CHECKS == 0:
        return True
    return time.monotonic() - last_check >= SECONDS_BETWEEN_CHECKS


def _batches(
    items: int, batch_size: int, weights: np.ndarray | None, seed: int, first_step: int
) -> Iterator[np.ndarray]:
    """Yields batches of item indices without end, from `first_step` on.

    Each batch is full, because batch norm cannot take a leftover of one item.
    """
    steps_per_epoch = math.ceil(items / batch_size)
    shape = (steps_per_epoch, batch_size)
    epoch, batches_done = divmod(first_step, steps_per_epoch)
    while True:
        rng = np.random.default_rng([seed, epoch])
        if weights is None:
            epoch_batches = np.resize(rng.permutation(items), shape)  # The first items repeat to fill the last batch.
        else:
            epoch_batches = rng.choice(items, shape, p=weights / weights.sum())
        yield from epoch_batches[batches_done:]
        epoch += 1
        batches_done = 0


def _derive_seed(seed: int, stage: str, *numbers: int) -> int:
    """Mixes the run's seed, the stage's name and any further numbers into a new seed."""
    sequence = np.random.SeedSequence([seed, zlib.crc32(stage.encode()), *numbers])
    return int(sequence.generate_state(1)[0])


def _seed_dropout(seed: int, device: str) -> None:
    """Seeds torch's global generators, from which dropout draws."""
    # torch.manual_seed visits every backend, which is too slow for each step of a small network.
    torch.default_generator.manual_seed(seed)
    if device == "cuda":
        torch.cuda.manual_seed_all(seed)
