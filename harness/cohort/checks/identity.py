"""Whether each patient is in the table once, and whether a patient's rows agree with each other."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from harness.cohort.checks.copies import find_copies
from harness.cohort.model import Cohort, FollowUp, Lesion
from harness.cohort.spreadsheet.rows import normalised_text
from harness.doubts import Doubt, DoubtKind
from harness.problems import CORRECT_TABLE, Problem, exclude_patient

TWO_SITES_OR_FOLDS = "two sites or folds"
TWO_SURVIVALS = "two survivals"
REPEATED_SCAN = "repeated scan"

COPIED_PATIENT = DoubtKind("copied patient", "two patients have the same values, and may be one patient", stops=True)
PARTLY_COPIED = DoubtKind("partly copied", "two patients share many of their values, more than chance explains")
SIMILAR_IDS = DoubtKind("similar ids", "two patients with different values have nearly the same id")

MIN_DIFFERENT_FEATURES = 10
"""Two rows with fewer different numbers than this may be equal by chance."""
MIN_SHARE_OF_A_FULL_COPY = 0.8
"""Two patients who agree in a smaller share of their columns count as only partly copied.

They may be two people, of whom one lacked a scan and was given the other's values for it.
"""

LesionPair = tuple[Lesion, Lesion]


class _SuspectedCopy(NamedTuple):
    """Two lesions whose values agree too well."""

    lesions: LesionPair
    kind: DoubtKind
    reason: str


def patient_problems(cohort: Cohort) -> Iterator[Problem]:
    """The problems among the rows of one patient: different sites, folds or follow-ups, or equal features."""
    for lesions in cohort.patients.values():
        if len(lesions) == 1:
            continue
        yield from _site_and_fold_problems(cohort, lesions)
        yield from _survival_problems(cohort, lesions)
        for original, repeated in _equal_features(lesions):
            cause = f"every feature equals row {original.row}; is one scan listed twice?"
            yield cohort.problem(REPEATED_SCAN, repeated, cause)


def identity_doubts(cohort: Cohort) -> Iterator[Doubt]:
    """Gives a doubt for each two patients who may be one person, judged by their values or by their ids.

    A patient who is there twice lands in two folds, and is then predicted from their own label.
    """
    similar_ids = list(_similar_ids(cohort))
    suspected_copies = _suspected_copies(cohort.lesions, similar_ids)
    copied_patients: set[str] = set()
    # Each patient gets one doubt, so those that stop a command come first.
    for suspected in sorted(suspected_copies, key=lambda suspected: not suspected.kind.stops):
        earlier, later = sorted(suspected.lesions, key=lambda lesion: lesion.row)
        if earlier.patient == later.patient or later.patient in copied_patients:
            continue
        copied_patients.add(later.patient)
        cause = (
            f"patient {later.patient!r} may be a copy of patient {earlier.patient!r} in row {earlier.row}, "
            f"since {suspected.reason}; if so, delete one of them or list it under `exclude_patients`"
        )
        remedies = [CORRECT_TABLE, exclude_patient(later.patient), exclude_patient(earlier.patient)]
        yield cohort.doubt(suspected.kind, later, cause, remedies=remedies)

    for earlier, later in similar_ids:
        if earlier.patient not in copied_patients and later.patient not in copied_patients:
            cause = (
                f"the id {later.patient!r} is much like {earlier.patient!r} in row {earlier.row}, "
                "and they count as two patients; if they are one, spell the id in one way"
            )
            yield cohort.doubt(SIMILAR_IDS, later, cause, remedies=[CORRECT_TABLE])


def _site_and_fold_problems(cohort: Cohort, lesions: Sequence[Lesion]) -> Iterator[Problem]:
    first, *others = lesions
    for lesion in others:
        if lesion.site != first.site:
            column = cohort.benchmark.site
        elif lesion.pinned_fold != first.pinned_fold:
            column = cohort.benchmark.fold_column
        else:
            continue
        cause = f"another site or fold than the same patient's row {first.row}"
        yield cohort.problem(TWO_SITES_OR_FOLDS, lesion, cause, column)


def _survival_problems(cohort: Cohort, lesions: Sequence[Lesion]) -> Iterator[Problem]:
    """The rows whose follow-up differs from that in the patient's other rows. An empty follow-up is no problem."""
    first, *others = lesions
    follow_ups: dict[str, FollowUp] = {}
    # The first row comes last, so that its follow-up is the one that the others are compared with.
    for lesion in (*others, first):
        follow_ups.update(lesion.survival)
    for lesion in others:
        for endpoint in cohort.benchmark.survival:
            follow_up = lesion.survival.get(endpoint.title)
            if follow_up and follow_up != follow_ups[endpoint.title]:
                column = endpoint.event if follow_up.time == follow_ups[endpoint.title].time else endpoint.time
                cause = "another survival than in the same patient's other rows"
                yield cohort.problem(TWO_SURVIVALS, lesion, cause, column)
                break


def _similar_ids(cohort: Cohort) -> Iterator[LesionPair]:
    """The first lesions of patients with ids such as `001` and `1.0`, or `P-07` and `p7`, in the table's order."""
    lesions_by_parts: dict[tuple[str, ...], list[Lesion]] = {}
    for patient, lesions in cohort.patients.items():
        numbers_and_words = re.findall(r"\d+|[^\W\d_]+", normalised_text(patient).removesuffix(".0"))
        parts = tuple(part.lstrip("0") for part in numbers_and_words)
        lesions_by_parts.setdefault(parts, []).append(lesions[0])
    for alike in lesions_by_parts.values():
        yield from pairwise(sorted(alike, key=lambda lesion: lesion.row))


def _suspected_copies(lesions: Sequence[Lesion], similar_ids: Sequence[LesionPair]) -> Iterator[_SuspectedCopy]:
    """Pairs that agree in all columns together, in the clinical columns, or in the features."""
    if len(lesions) <= 1:
        return
    features = np.array([lesion.features.array for lesion in lesions])
    clinical = _clinical_matrix(lesions)
    if clinical.size and features.size:
        yield from _copies_in(np.hstack([clinical, features]), "columns", lesions, similar_ids)
    if clinical.size:  # A second scan of a patient repeats only the clinical values.
        yield from _copies_in(clinical, "clinical columns", lesions, similar_ids)
    if features.size:  # A misfiled scan repeats only the features.
        yield from _copies_in(features, "features", lesions, similar_ids)
    # This also works in a table with too few rows to say anything about chance.
    for pair in _equal_features(lesions):
        yield _SuspectedCopy(pair, COPIED_PATIENT, "every feature is equal")


def _copies_in(
    values: np.ndarray, columns_noun: str, lesions: Sequence[Lesion], similar_ids: Sequence[LesionPair]
) -> Iterator[_SuspectedCopy]:
    """The copies among `values`, which has one row for each lesion. Pairs with similar ids need less evidence.

    `columns_noun` is what a message calls these columns, such as "features".
    """
    # A patient's clinical values are repeated for each lesion, and must count once.
    first_position: dict[tuple[str, int], int] = {}
    for position, lesion in enumerate(lesions):
        first_position.setdefault((lesion.patient, hash(values[position].tobytes())), position)
    kept_positions = list(first_position.values())
    kept = [lesions[position] for position in kept_positions]

    index_of = {lesion: index for index, lesion in enumerate(kept)}
    suspected_pairs = [(index_of[first], index_of[second]) for first, second in similar_ids]
    patient_numbers = _as_numbers([lesion.patient for lesion in kept])
    for copy in find_copies(values[kept_positions], patient_numbers, suspected_pairs):
        kind = COPIED_PATIENT if copy.agreeing >= MIN_SHARE_OF_A_FULL_COPY * copy.compared else PARTLY_COPIED
        reason = f"they agree in {copy.agreeing} of {copy.compared} {columns_noun}, apart from rounding"
        yield _SuspectedCopy((kept[copy.first], kept[copy.second]), kind, reason)


def _clinical_matrix(lesions: Sequence[Lesion]) -> np.ndarray:
    """The clinical values as numbers, with one row for each lesion."""
    columns = [_as_numbers([lesion.clinical[name] for lesion in lesions]) for name in lesions[0].clinical]
    return np.array(columns).reshape(-1, len(lesions)).T


def _as_numbers(values: Sequence[float | str | None]) -> np.ndarray:
    """The values as floats. Each different text gets a code, counted from 1, and None becomes NaN."""
    texts = sorted({value for value in values if isinstance(value, str)})
    code_of = {text: code for code, text in enumerate(texts, start=1)}
    return np.array([code_of[value] if isinstance(value, str) else value for value in values], float)


def _equal_features(lesions: Sequence[Lesion]) -> Iterator[LesionPair]:
    """The pairs (earlier, later) of lesions whose features are all equal."""
    first_by_digest: dict[bytes, Lesion] = {}
    for lesion in lesions:
        values = lesion.features.array
        original = first_by_digest.setdefault(hashlib.sha256(values.tobytes()).digest(), lesion)
        if original is not lesion and len(np.unique(values)) >= MIN_DIFFERENT_FEATURES:
            yield original, lesion
