"""The values passed between the harness and an entry's `prepare`, `fit` and `predictor`."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

if TYPE_CHECKING:
    import SimpleITK as sitk

Sample = Mapping[str, Any]
"""What `prepare` makes of one case: numbers or NumPy arrays by name, in the order in which it gave them."""

Weights = Mapping[str, Any]
"""What `fit` returns: NumPy arrays or JSON values, by name."""

HOLDS_PATIENT_ROWS = "holds_patient_rows"
"""Set this key to true in weights that keep individual patients' values. They are then uploaded only on request."""

ENTRY_PACKAGE = "mvi_zoo_entry"
"""The name under which a job imports the entry's folder. Saved pipelines name the entry's own classes by it."""


def modality(image_name: str) -> str:
    """The modality at the start of an image's name: `ct`, `mr` or `pet`."""
    return image_name.partition("_")[0]


@dataclass(frozen=True)
class Case:
    """One lesion (one scan, for an entry that segments), with no label and no identifier.

    Images carry the cohort's names, in the order of the entry's `images`. They are LPS, share one
    physical space and keep their own grids; `masks[name]` is 0/1 on the grid of `images[name]`.
    Each access reads the file again, so keep an image in a variable if you use it twice.
    """

    images: Mapping[str, sitk.Image] = field(default_factory=dict)
    masks: Mapping[str, sitk.Image] = field(default_factory=dict)
    clinical: Mapping[str, float | str | None] = field(default_factory=dict)
    """A missing number is NaN, a missing category None."""
    features: Mapping[str, float] = field(default_factory=dict)
    size: float | None = None
    """From the benchmark's `size` column, in its unit, and NaN where the cell is empty. None without that column."""
    size_column: str = "size"
    """The title of that column."""
    mask_slices: range | None = None
    """For an entry that asks for `mask_slices`: the slices of the first image that the training mask covers."""

    def clinical_numbers(self) -> dict[str, float]:
        """The clinical values as numbers, a category as `column=value`: 1.

        >>> Case(clinical={"age": 61.0, "sex": "f", "cause": None}).clinical_numbers()
        {'age': 61.0, 'sex=f': 1.0}
        """
        numbers = {}
        for column, value in self.clinical.items():
            if isinstance(value, str):
                numbers[f"{column}={value}"] = 1.0
            elif value is not None:
                numbers[column] = value
        return numbers


@dataclass(frozen=True)
class TrainingSet:
    """One fold's training lesions, in an order that does not depend on their ids or their rows in the table."""

    samples: Sequence[Sample]
    """Read from disk at each access, so a cohort need not fit in memory."""
    labels: np.ndarray
    patients: np.ndarray
    """Each sample's patient, as an arbitrary integer. Use it to keep a patient's lesions together in an inner split."""
    masks: Sequence[np.ndarray | None] = ()
    """With `training_mask`: one boolean (z, y, x) array for each sample, on the grid of its first image.

    In a cohort with `masks = "partial"`, a sample that has no mask has None.
    """
    masks_on: Mapping[str, Sequence[np.ndarray | None]] = field(default_factory=dict)
    """The same masks on the grid of each further image, by its name."""
    is_feature: Callable[[str], bool] = lambda name: True
    """Says whether a key of a sample is the name of a radiomics feature."""
    icc: Mapping[str, float] = field(default_factory=dict)
    """Each feature's ICC(2,1) between two masks of these lesions. Empty where too few have a second mask."""


@dataclass(frozen=True)
class Prediction:
    """What a predictor returns when it has more to give than the probability of MVI."""

    probability: float
    mask: np.ndarray | None = None
    """A boolean (z, y, x) array on the grid of the first image; the harness scores it."""
    explanation: Mapping[str, Any] = field(default_factory=dict)
    """JSON values, written to the run's private `explanations.csv`."""
    flags: Sequence[str] = ()
    """Short fixed phrases, counted on the leaderboard."""


Predictor = Callable[[Sample], float | Prediction]


@dataclass(frozen=True)
class Context:
    """The entry's settings and what else a job provides, such as the seed and the device."""

    settings: Mapping[str, Any]
    seed: int = 0
    device: str = "cpu"
    threads: int = 1
    pretrained: Mapping[str, Path] = field(default_factory=dict)
    """The local file of each `[pretrained]` item of `entry.toml`."""
    checkpoint_dir: Path | None = None
    """A folder for checkpoints. It is kept when `fit` is interrupted, and is given again only to the very same job."""
    progress: Callable[[float], None] = lambda fraction: None
    """Report the share of `fit` that is done, from 0 to 1."""
    records: dict[str, Any] = field(default_factory=dict)
    """What `record` has kept."""
    is_final: bool = False
    """Whether this fit is on all development patients, with none held out."""

    def record(self, name: str, value: Any) -> None:
        """Keep a JSON value about this fit (never about one patient) in the run's folder.

        The report draws `loss` and `validation_loss`, also after a stage's name, as in `decoder_loss`. Each is a list
        of losses, or of pairs of a step and a loss.
        """
        self.records[name] = value
