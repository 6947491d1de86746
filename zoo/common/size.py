"""Tumour size from a case's mask."""

import math

from harness.contract import Case


def log_volume(case: Case) -> float:
    """The natural logarithm of millilitres, on the first mask."""
    from harness.imaging.geometry import volume_ml  # `fit` and `predictor` run without SimpleITK

    return math.log(volume_ml(next(iter(case.masks.values()))))
