"""Recognising a model's training cases by their content, without keeping them."""

import hashlib
import math
from collections.abc import Iterator, Sequence

from harness.bundles.bundle import WEIGHTS
from harness.bundles.config import Config, Fingerprints, ModelInputs
from harness.cohort.model import Lesion
from harness.cohort.rows import plain
from harness.console import count
from harness.errors import InputError
from harness.files import digest
from harness.pipeline.staging import Staged

# Below this, trying every combination of a table's values is feasible.
GUESSABLE_BITS = 32
SLOW_HASH_ROUNDS = 10_000
ROUND_SIZE = len("12.34")


def fingerprint_cases(staged: Staged, lesions: Sequence[Lesion], inputs: ModelInputs, salt: str) -> Fingerprints:
    """Every image counts, used or not: another sequence of a training patient is no external case."""
    scans = sorted({scan for lesion in lesions for scan in _scans(staged, lesion, salt)})
    if inputs.images:
        return Fingerprints(scans=scans, rows=[], rows_are_guessable=False)
    rows = [_values(lesion, inputs) for lesion in lesions]
    bits = sum(math.log2(len(set(column))) for column in zip(*rows, strict=True))
    hashed = sorted({_row(row, salt) for row in rows})
    return Fingerprints(scans=scans, rows=hashed, rows_are_guessable=bits < GUESSABLE_BITS)


def refuse_training_cases(staged: Staged, config: Config, allow_equal_rows: bool) -> list[str]:
    """Returns what the results must say about this check."""
    scans, rows, salt = set(config.cases.scans), set(config.cases.rows or ()), config.checksums[WEIGHTS]
    same_scan, same_values, where = [], [], staged.cohort.where
    for lesion in staged.cohort.lesions:
        if scans.intersection(_scans(staged, lesion, salt)):
            same_scan.append(lesion)
        elif rows and _row(_values(lesion, config.inputs), salt) in rows:
            same_values.append(lesion)
    notes, size = [], config.inputs.size
    if config.inputs.columns == [size] and len(same_values) < len(staged.cohort.lesions):
        # Many people have a tumour of 3.5 cm, and leaving them out would bias the cohort.
        same_values = [own for own in same_values if len(f"{own.compared[str(size)]:.6g}".strip("0")) > ROUND_SIZE]
        notes.append("a size alone can hardly show whether a patient was in training")
    problems = [f"{where(lesion)}: the model was trained on this scan; remove the patient" for lesion in same_scan]
    if not allow_equal_rows:
        if config.cases.rows is None:
            problems.append(
                "this bundle cannot check that none of these patients was in its training, for its fingerprints "
                "were not uploaded; if you know that none was, add --allow-equal-rows"
            )
        problems += [
            f"{where(lesion)}: the model was trained on a patient with these very values; remove the row, "
            "or add --allow-equal-rows if it is another person"
            for lesion in same_values
        ]
    if problems:
        raise InputError(problems)
    if config.cases.rows is None:
        return ["overlap with the training patients was not checked: the bundle has no fingerprints of its rows"]
    return notes + [f"{count(len(same_values), 'row')} equal to a training row, accepted by the user"] * bool(
        same_values
    )


def _scans(staged: Staged, lesion: Lesion, salt: str) -> Iterator[str]:
    return (digest(salt, staged.image(lesion, name).content)[:16] for name in lesion.images)


def _values(lesion: Lesion, inputs: ModelInputs) -> list[str]:
    """To single precision or so, which survives a trip through a spreadsheet."""
    known = {
        plain(name): value
        for name, value in {**lesion.compared, **lesion.clinical, **lesion.features.as_dict()}.items()
    }
    values = (known[plain(name)] for name in inputs.columns)
    return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]


def _row(values: Sequence[str], salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", digest(values).encode(), salt.encode(), SLOW_HASH_ROUNDS, dklen=5).hex()
