"""Recognises a model's training cases among new patients, from fingerprints that do not reveal those cases.

Scans and rows are recognised by their hashes. To recognise a row that was rounded, its numbers are also put on a
coarse grid, and the hash of its grid cell is kept. A bundle stores the fingerprints, so what goes into them is part
of its format.
"""

import hashlib
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from harness.bundles.bundle import WEIGHTS
from harness.bundles.config import BundleConfig, Fingerprints, ModelInputs, RoundedRows
from harness.bundles.rounded_rows import NewRows, fingerprint_rows
from harness.cohort.model import Cohort, Lesion
from harness.cohort.spreadsheet.rows import normalised_text
from harness.errors import InputError
from harness.events import warn
from harness.files import digest
from harness.pipeline.preparing.findings import lesion_problem
from harness.pipeline.preparing.staging import StagedCohort
from harness.problems import CORRECT_TABLE, Problem
from harness.wording import count

TRAINING_SCAN = "training scan"
TRAINING_ROW = "training row"
ROUNDED_TRAINING_ROW = "rounded training row"
NO_ROW_FINGERPRINTS = "no row fingerprints"

GUESSABLE_BITS = 32
"""If a table's values have fewer combinations than 2 to this power, someone could find its rows by trying them all."""
SLOW_HASH_ROUNDS = 10_000
ROW_HASH_BYTES = 5
SCAN_HASH_DIGITS = 16
LEAST_HASH_DIGITS = 4
BITS_OF_BOTH_HASHES = 34
"""A grid cell's hash and a row's hash keep this many bits together, so that another person's row will not match both.

Further bits are added for the number of stored hashes.
"""
_BITS_OF_A_HEX_DIGIT = 4

ROUND_SIZE_CHARACTERS = len("12.34")
"""A tumour size that is written in at most this many characters is too common to identify a patient."""
FIRST_FORMAT_WITH_ROUNDED_ROWS = 3


class _RowMatches(NamedTuple):
    """The new lesions whose values match a training row."""

    equal: list[Lesion]
    rounded: list[Lesion]
    """The lesions that equal a training row apart from rounding."""


def fingerprint_cases(staged: StagedCohort, lesions: Sequence[Lesion], inputs: ModelInputs, salt: str) -> Fingerprints:
    """Makes the fingerprints of the training lesions' scans and, for a model that uses no image, of their rows.

    Images that the model does not use are included too: with another sequence, a training patient is still not new.
    """
    scan_hashes: set[str] = set()
    for lesion in lesions:
        scan_hashes |= _scan_hashes(staged, lesion, salt)
    if inputs.images:
        return Fingerprints(scans=sorted(scan_hashes), rows=[], rows_are_guessable=False)

    rows = [_row_texts(lesion, inputs) for lesion in lesions]
    row_hashes = [_row_hash(row, salt) for row in rows]
    number_columns = [name for name in inputs.informative_columns if name not in inputs.categories]
    rounded_rows, covered_positions = fingerprint_rows(_numbers_by_column(lesions, number_columns), salt)
    if rounded_rows:
        for position in covered_positions:
            row_hashes[position] = _shortened(row_hashes[position], rounded_rows)

    bits_to_guess = sum(math.log2(len(set(column))) for column in zip(*rows, strict=True))
    return Fingerprints(
        scans=sorted(scan_hashes),
        rows=sorted(set(row_hashes)),
        rows_are_guessable=bits_to_guess < GUESSABLE_BITS,
        rounded_rows=rounded_rows,
    )


def refuse_training_cases(staged: StagedCohort, config: BundleConfig, allow_equal_rows: bool) -> list[str]:
    """Raises `InputError` if the model was trained on any of these patients, and else returns notes for the results.

    With `allow_equal_rows`, the user vouches that rows with a training patient's values are of other people.
    """
    cohort = staged.cohort
    training_scans = set(config.cases.scans)
    salt = config.checksums[WEIGHTS]
    scan_matches = [lesion for lesion in cohort.lesions if training_scans & _scan_hashes(staged, lesion, salt)]
    other_lesions = [lesion for lesion in cohort.lesions if lesion not in scan_matches]
    equal_rows, rounded_copies = _match_rows(other_lesions, config)

    notes = []
    size_column = config.inputs.size
    if size_column and config.inputs.columns == [size_column] and len(equal_rows) < len(cohort.lesions):
        # Many people have a tumour of 3.5 cm, and leaving them out would bias the cohort.
        equal_rows = [lesion for lesion in equal_rows if not _is_round_size(lesion.comparator_values[size_column])]
        notes.append("a size alone can hardly show whether a patient was in training")
    rounded_copies = [lesion for lesion in rounded_copies if lesion not in equal_rows]

    problems = _problem_for_each(
        cohort, scan_matches, TRAINING_SCAN, "the model was trained on this scan; remove the patient"
    )
    if not allow_equal_rows:
        problems += _row_problems(cohort, config, _RowMatches(equal_rows, rounded_copies))
    if problems:
        raise InputError(problems)

    if config.cases.rows is None:
        return ["overlap with the training patients was not checked: the bundle has no fingerprints of its rows"]
    if config.cases.rows and config.format < FIRST_FORMAT_WITH_ROUNDED_ROWS:
        warn("A bundle of an earlier release cannot recognise a training row that was rounded.")
    if accepted_count := len(equal_rows) + len(rounded_copies):
        notes.append(f"{count(accepted_count, 'row')} equal to a training row, accepted by the user")
    return notes


def _row_problems(cohort: Cohort, config: BundleConfig, matches: _RowMatches) -> list[Problem]:
    """Gives the problems that `--allow-equal-rows` settles."""
    problems = []
    if config.cases.rows is None:
        message = (
            "this bundle cannot check that none of these patients was in its training, for its fingerprints "
            "were not uploaded; if you know that none was, add --allow-equal-rows"
        )
        problems.append(Problem(NO_ROW_FINGERPRINTS, message))
    problems += _problem_for_each(
        cohort,
        matches.equal,
        TRAINING_ROW,
        "the model was trained on a patient with these very values; remove the row, "
        "or add --allow-equal-rows if it is another person",
    )
    problems += _problem_for_each(
        cohort,
        matches.rounded,
        ROUNDED_TRAINING_ROW,
        "the model was trained on a patient with these values, apart from rounding; remove all "
        "training patients from the table, or add --allow-equal-rows if these are other people",
    )
    return problems


def _problem_for_each(cohort: Cohort, lesions: Sequence[Lesion], kind: str, cause: str) -> list[Problem]:
    return [lesion_problem(cohort, lesion, kind, cause, remedies=(CORRECT_TABLE,)) for lesion in lesions]


def _match_rows(lesions: Sequence[Lesion], config: BundleConfig) -> _RowMatches:
    """Compares the lesions' values with the bundle's fingerprints of its training rows."""
    training_hashes = set(config.cases.rows or ())
    if not (training_hashes and lesions):
        return _RowMatches(equal=[], rounded=[])
    salt = config.checksums[WEIGHTS]
    row_hashes = [_row_hash(_row_texts(lesion, config.inputs), salt) for lesion in lesions]

    rounded_rows = config.cases.rounded_rows
    if not rounded_rows:
        equal = [lesion for lesion, row_hash in zip(lesions, row_hashes, strict=True) if row_hash in training_hashes]
        return _RowMatches(equal, rounded=[])

    new_rows = NewRows(rounded_rows, _numbers_by_column(lesions, [axis.column for axis in rounded_rows.axes]), salt)
    equal = []
    for position, row_hash in enumerate(row_hashes):
        has_short_hash = _shortened(row_hash, rounded_rows) in training_hashes
        if row_hash in training_hashes or (has_short_hash and new_rows.is_in_a_training_cell(position)):
            equal.append(lesions[position])
    return _RowMatches(equal, rounded=[lesions[position] for position in new_rows.rounded_copies()])


def _is_round_size(size: float) -> bool:
    """Whether the size has so few digits, as 3.5 has, that it does not identify a patient."""
    return len(f"{size:.6g}".strip("0")) <= ROUND_SIZE_CHARACTERS


def _scan_hashes(staged: StagedCohort, lesion: Lesion, salt: str) -> set[str]:
    return {digest(salt, staged.image(lesion, name).content)[:SCAN_HASH_DIGITS] for name in lesion.images}


def _row_texts(lesion: Lesion, inputs: ModelInputs) -> list[str]:
    """Gives the lesion's values in the model's columns, as text.

    Numbers keep six significant digits, which stay the same when a spreadsheet program saves the table again.
    """
    all_values = {**lesion.comparator_values, **lesion.clinical, **lesion.features.as_dict()}
    value_by_title = {normalised_text(title): value for title, value in all_values.items()}
    values = [value_by_title[normalised_text(title)] for title in inputs.columns]
    return [f"{value:.6g}" if isinstance(value, float) else str(value) for value in values]


def _row_hash(row_texts: Sequence[str], salt: str) -> str:
    """Hashes a row slowly, which makes it costly to guess its values."""
    row_digest = digest(row_texts).encode()
    return hashlib.pbkdf2_hmac("sha256", row_digest, salt.encode(), SLOW_HASH_ROUNDS, dklen=ROW_HASH_BYTES).hex()


def _shortened(row_hash: str, rounded_rows: RoundedRows) -> str:
    """Gives the part of a row's hash that is stored when the hash of its grid cell is stored too.

    Someone could find a row by guessing its cell first, and then its digits inside that cell. The whole hash would
    confirm such a guess, so only its beginning is stored.
    """
    bits = BITS_OF_BOTH_HASHES + math.log2(len(rounded_rows.hashes)) - rounded_rows.hash_bits
    digits = max(math.ceil(bits / _BITS_OF_A_HEX_DIGIT), LEAST_HASH_DIGITS)
    return row_hash[:digits]


def _numbers_by_column(lesions: Sequence[Lesion], columns: Sequence[str]) -> dict[str, np.ndarray]:
    return {name: np.array([lesion.value(name) for lesion in lesions], float) for name in columns}
