"""Tumour size, from a case's mask or from the benchmark's `size` column."""

import math

from harness.contract import Case


def log_volume(case: Case) -> float:
    """The natural logarithm of millilitres, on the first mask."""
    from harness.imaging.geometry import volume_ml  # `fit` and `predictor` run without SimpleITK

    return math.log(volume_ml(next(iter(case.masks.values()))))


def log_size(case: Case, volume_name: str = "log_volume") -> dict[str, float]:
    """For an entry that asks for `size`: the column as `log_size`, or else the mask's volume, or else nothing."""
    if case.size is not None:
        return {"log_size": math.log(case.size)}
    return {volume_name: log_volume(case)} if case.masks else {}
