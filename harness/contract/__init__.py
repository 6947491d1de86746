"""What a method sees. Importing this loads neither SimpleITK nor torch."""

from harness.contract.types import (
    Case,
    Context,
    Prediction,
    Predictor,
    Sample,
    TrainingSet,
    Weights,
    modality,
)

__all__ = ["Case", "Context", "Prediction", "Predictor", "Sample", "TrainingSet", "Weights", "modality"]
