"""The types that an entry's `method.py` works with. Importing this loads neither SimpleITK nor torch."""

from harness.contract.types import (
    HOLDS_PATIENT_ROWS,
    Case,
    Context,
    Prediction,
    Predictor,
    Sample,
    TrainingSet,
    Weights,
    modality,
)

__all__ = [
    "HOLDS_PATIENT_ROWS",
    "Case",
    "Context",
    "Prediction",
    "Predictor",
    "Sample",
    "TrainingSet",
    "Weights",
    "modality",
]
