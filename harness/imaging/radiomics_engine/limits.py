"""How many grey levels can be measured."""

MAX_BINS = 10**7
"""The most bins from the lowest value to the highest, whether they hold a voxel or not."""
MAX_LEVELS = 10_000
"""The most grey levels that may occur, for texture features only. The time of `ngtdm` grows with their square."""
PYRADIOMICS_MAX_GB = 4
"""The most memory that PyRadiomics' co-occurrence matrices may take. They hold every pair of levels."""


class TooManyLevels(ValueError):
    """The bins are too narrow for the values. Measuring on a finer grid would not help."""

    def __init__(self, finding: str) -> None:
        super().__init__(f"{finding}; in the radiomics parameters, raise binWidth, or set a binCount such as 64")
