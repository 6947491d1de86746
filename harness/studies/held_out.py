"""The labels and scores from which the studies compute their metrics and draw their curves."""

from typing import NamedTuple

import numpy as np


class HeldOutPatients(NamedTuple):
    """The patients that one split holds out."""

    labels: np.ndarray
    scores: np.ndarray
    """The patients lie along its last axis. It may have a row for each of several models."""
