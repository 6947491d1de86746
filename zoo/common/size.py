"""Tumour size, from a case's mask or from the benchmark's `size` column."""

import math

from harness.contract import Case


def log_volume(case: Case) -> float:
    """Returns the natural logarithm of the first mask's volume in millilitres."""
    from harness.imaging.geometry import volume_ml  # Imported here, so that `fit` and `predictor` need no SimpleITK.

    first_mask = next(iter(case.masks.values()))
    return math.log(volume_ml(first_mask))


def log_size(case: Case, volume_name: str = "log_volume") -> dict[str, float]:
    """Returns the logarithm of the tumour's size as part of a sample, for an entry that asks for `size`.

    The benchmark's `size` column is named `log_size`. Without that column, the mask's volume is named `volume_name`.
    Without a mask either, the result is empty.

    >>> log_size(Case(size=1.0))
    {'log_size': 0.0}
    """
    if case.size is not None:
        return {"log_size": math.log(case.size)}
    if case.masks:
        return {volume_name: log_volume(case)}
    return {}
