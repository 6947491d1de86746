"""Recognising a model's training cases by their content, without keeping them."""

import hashlib
import math
from collections.abc import Iterator, Sequence

from harness.cohort.model import Lesion
from harness.cohort.table import plain
from harness.files import digest
from harness.hub.config import Cases, ModelInputs
from harness.pipeline.staging import Staged

# Below this, trying every combination of a table's values is feasible.
GUESSABLE_BITS = 32
SLOW_HASH_ROUNDS = 10_000


def fingerprint_cases(staged: Staged, lesions: Sequence[Lesion], inputs: ModelInputs, salt: str) -> Cases:
    """Every image counts, used or not: another sequence of a training patient is no external case."""
    scans = sorted({scan for lesion in lesions for scan in _scans(staged, lesion, salt)})
    if inputs.images:
        return Cases(scans=scans, rows=[], rows_are_guessable=False)
    rows = [_values(lesion, inputs) for lesion in lesions]
    bits = sum(math.log2(len(set(column))) for column in zip(*rows, strict=True))
    return Cases(scans=scans, rows=sorted({_row(row, salt) for row in rows}), rows_are_guessable=bits < GUESSABLE_BITS)


def trained_on(staged: Staged, cases: Cases, inputs: ModelInputs, salt: str) -> tuple[list[Lesion], list[Lesion]]:
    """The lesions with a training scan, and those that only have a training row's values."""
    scans, rows = set(cases.scans), set(cases.rows or ())
    same_scan, same_values = [], []
    for lesion in staged.cohort.lesions:
        if scans.intersection(_scans(staged, lesion, salt)):
            same_scan.append(lesion)
        elif rows and _row(_values(lesion, inputs), salt) in rows:
            same_values.append(lesion)
    return same_scan, same_values


def _scans(staged: Staged, lesion: Lesion, salt: str) -> Iterator[str]:
    return (digest(salt, staged.image(lesion, name).content)[:16] for name in lesion.images)


def _values(lesion: Lesion, inputs: ModelInputs) -> list[str]:
    """To single precision or so, which survives a trip through a spreadsheet."""
    known = {plain(name): value for name, value in {**lesion.clinical, **lesion.features}.items()}
    values = (known[plain(name)] for name in inputs.columns)
    return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]


def _row(values: Sequence[str], salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", digest(values).encode(), salt.encode(), SLOW_HASH_ROUNDS, dklen=5).hex()
