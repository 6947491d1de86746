"""How many grey levels can be measured."""

MAX_BINS = 10**7
"""Counts the bins from the lowest value to the highest, whether they hold a voxel or not."""
MAX_LEVELS = 10_000
"""Counts the grey levels that occur, and limits only texture features. The time of `ngtdm` grows with their square."""
PYRADIOMICS_MAX_GB = 4
"""The memory for PyRadiomics' co-occurrence matrices, which hold every pair of levels."""


class TooManyLevels(ValueError):
    """The bins are too narrow for the values. Measuring on a finer grid would not help."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}; in the radiomics parameters, raise binWidth, or set a binCount such as 64")
