"""How well each radiomics feature agrees between two masks of the same lesions."""

from collections.abc import Mapping, Sequence

import numpy as np

from harness.execution.step import File
from harness.files import read_json
from harness.stats.agreement import LEAST_LESIONS, icc

FeatureFilePair = tuple[File, File]
"""The files with one lesion's features: from its first mask, and from its second."""


def feature_iccs(pairs_by_prefix: Mapping[str, Sequence[FeatureFilePair | None]]) -> dict[str, float]:
    """Gives each feature's ICC. A lesion with one mask has None, and an extraction with too few pairs is left out."""
    iccs = {}
    for prefix, pairs in pairs_by_prefix.items():
        complete_pairs = [pair for pair in pairs if pair]
        if len(complete_pairs) >= LEAST_LESIONS:
            for name, value in _extraction_iccs(complete_pairs).items():
                iccs[f"{prefix}_{name}"] = value
    return iccs


def _extraction_iccs(pairs: Sequence[FeatureFilePair]) -> dict[str, float]:
    first_file, _ = pairs[0]
    names = list(read_json(first_file.path))
    # The axes are lesion, mask and feature.
    values = np.array([[_read_features(file, names) for file in pair] for pair in pairs])
    from_first_masks, from_second_masks = values.swapaxes(0, 1)
    return dict(zip(names, icc(from_first_masks, from_second_masks).tolist(), strict=True))


def _read_features(file: File, names: Sequence[str]) -> list[float]:
    features = read_json(file.path)
    return [features[name] for name in names]
