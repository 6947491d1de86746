"""Recognising a model's training cases by their content, without keeping them."""

import hashlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from harness.bundles.bundle import WEIGHTS
from harness.bundles.config import Config, Fingerprints, ModelInputs, RoundedRows
from harness.bundles.rounded_rows import NewRows, fingerprint_rows
from harness.cohort.model import Lesion
from harness.cohort.spreadsheet.rows import normalised_text
from harness.errors import InputError
from harness.events import warn
from harness.files import digest
from harness.pipeline.preparing.staging import StagedCohort
from harness.wording import count

# Below this, trying every combination of a table's values is feasible.
GUESSABLE_BITS = 32
SLOW_HASH_ROUNDS = 10_000
ROUND_SIZE = len("12.34")
LEAST_HASH_DIGITS = 4
BITS_OF_BOTH_HASHES = 34
"""Enough that no other person's row has both the hash of a training cell and that of a training row."""
FIRST_FORMAT_WITH_ROUNDED_ROWS = 3


def fingerprint_cases(staged: StagedCohort, lesions: Sequence[Lesion], inputs: ModelInputs, salt: str) -> Fingerprints:
    """Every image counts, used or not: another sequence of a training patient is no external case."""
    scans = sorted({scan for lesion in lesions for scan in _scans(staged, lesion, salt)})
    if inputs.images:
        return Fingerprints(scans=scans, rows=[], rows_are_guessable=False)
    rows = [_values(lesion, inputs) for lesion in lesions]
    bits = sum(math.log2(len(set(column))) for column in zip(*rows, strict=True))
    hashes = [_row(row, salt) for row in rows]
    numbers = [name for name in inputs.informative_columns if name not in inputs.categories]
    rounded, covered = fingerprint_rows(_numbers(lesions, numbers), salt)
    if rounded:
        for position in covered:
            hashes[position] = _shortened(hashes[position], rounded)
    is_guessable = bits < GUESSABLE_BITS
    return Fingerprints(scans=scans, rows=sorted(set(hashes)), rows_are_guessable=is_guessable, rounded_rows=rounded)


def refuse_training_cases(staged: StagedCohort, config: Config, allow_equal_rows: bool) -> list[str]:
    """Returns what the results must say about this check."""
    scans, salt = set(config.cases.scans), config.checksums[WEIGHTS]
    lesions, where = staged.cohort.lesions, staged.cohort.where
    same_scan = [lesion for lesion in lesions if scans.intersection(_scans(staged, lesion, salt))]
    same_values, rounded_values = _training_rows([lesion for lesion in lesions if lesion not in same_scan], config)
    notes, size = [], config.inputs.size
    if config.inputs.columns == [size] and len(same_values) < len(staged.cohort.lesions):
        # Many people have a tumour of 3.5 cm, and leaving them out would bias the cohort.
        same_values = [own for own in same_values if len(f"{own.compared[str(size)]:.6g}".strip("0")) > ROUND_SIZE]
        notes.append("a size alone can hardly show whether a patient was in training")
    rounded_values = [lesion for lesion in rounded_values if lesion not in same_values]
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
        problems += [
            f"{where(lesion)}: the model was trained on a patient with these values, apart from rounding; remove all "
            "training patients from the table, or add --allow-equal-rows if these are other people"
            for lesion in rounded_values
        ]
    if problems:
        raise InputError(problems)
    if config.cases.rows is None:
        return ["overlap with the training patients was not checked: the bundle has no fingerprints of its rows"]
    if config.cases.rows and config.format < FIRST_FORMAT_WITH_ROUNDED_ROWS:
        warn("A bundle of an earlier release cannot recognise a training row that was rounded.")
    if accepted := len(same_values) + len(rounded_values):
        notes.append(f"{count(accepted, 'row')} equal to a training row, accepted by the user")
    return notes


def _training_rows(lesions: Sequence[Lesion], config: Config) -> tuple[list[Lesion], list[Lesion]]:
    """Those that equal a training row, and those that do so apart from rounding."""
    stored, rounded, salt = set(config.cases.rows or ()), config.cases.rounded_rows, config.checksums[WEIGHTS]
    if not (stored and lesions):
        return [], []
    hashes = [_row(_values(lesion, config.inputs), salt) for lesion in lesions]
    if not rounded:
        return [lesion for lesion, row_hash in zip(lesions, hashes, strict=True) if row_hash in stored], []
    new_rows = NewRows(rounded, _numbers(lesions, [axis.column for axis in rounded.axes]), salt)
    equal = []
    for position, row_hash in enumerate(hashes):
        has_short_hash = _shortened(row_hash, rounded) in stored
        if row_hash in stored or (has_short_hash and new_rows.is_in_a_training_cell(position)):
            equal.append(lesions[position])
    return equal, [lesions[position] for position in new_rows.rounded_copies()]


def _scans(staged: StagedCohort, lesion: Lesion, salt: str) -> Iterator[str]:
    return (digest(salt, staged.image(lesion, name).content)[:16] for name in lesion.images)


def _values(lesion: Lesion, inputs: ModelInputs) -> list[str]:
    """To single precision or so, which survives a trip through a spreadsheet."""
    known = {
        normalised_text(name): value
        for name, value in {**lesion.compared, **lesion.clinical, **lesion.features.as_dict()}.items()
    }
    values = (known[normalised_text(name)] for name in inputs.columns)
    return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]


def _row(values: Sequence[str], salt: str) -> str:
    return hashlib.pbkdf2_hmac("sha256", digest(values).encode(), salt.encode(), SLOW_HASH_ROUNDS, dklen=5).hex()


def _shortened(row_hash: str, rounded: RoundedRows) -> str:
    """A guesser could try the cells first, and then the digits inside a cell. A whole hash would confirm the guess."""
    bits = BITS_OF_BOTH_HASHES + math.log2(len(rounded.hashes)) - rounded.hash_bits
    return row_hash[: max(math.ceil(bits / 4), LEAST_HASH_DIGITS)]


def _numbers(lesions: Sequence[Lesion], columns: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: np.array([lesion.value(name) for lesion in lesions], float) for name in columns}
