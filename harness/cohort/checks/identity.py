"""Whether each patient is in the table once, and under one id."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np

from harness.cohort.checks.copies import Copy, find_copies
from harness.cohort.model import Cohort, Lesion
from harness.cohort.spreadsheet.rows import SheetRow, normalised_text
from harness.cohort.spreadsheet.table import Spreadsheet
from harness.doubts import Doubt, DoubtKind

COPIED_PATIENT = DoubtKind("copied patient", "two patients have the same values, and may be one patient", stops=True)
PARTLY_COPIED = DoubtKind("partly copied", "two patients share many of their values, more than chance explains")
SIMILAR_IDS = DoubtKind("similar ids", "two patients with different values have nearly the same id")
MIN_DIFFERENT_FEATURES = 10
NEARLY_ALL = 0.8
"""Patients who share fewer of their columns may be two, of whom one got a missing scan's values from the other."""


def id_problems(table: Spreadsheet, ids: Sequence[tuple[str, str]], *, names_lesions: bool) -> Iterator[str]:
    """`ids` has each row's patient and lesion."""
    spellings: dict[str, tuple[str, SheetRow]] = {}
    seen: dict[tuple[str, str], SheetRow] = {}
    for row, (patient, lesion) in zip(table.rows, ids, strict=True):
        if not patient:
            yield f"{table.where(row)}: no patient id; every row needs one, also where cells are merged"
            continue
        spelling, first = spellings.setdefault(normalised_text(patient), (patient, row))
        twin = seen.setdefault((patient, normalised_text(lesion)), row)
        if spelling != patient:
            yield (
                f"{table.where(row)}: the id {patient!r} differs from {spelling!r} in row {first.number} "
                "only by case or spacing; spell one patient one way"
            )
        elif twin is not row:
            hint = "" if names_lesions else "; if they are two lesions, name a `lesion` column"
            yield f"{table.where(row)}: duplicate of row {twin.number} (patient {patient!r}){hint}"


def patient_problems(cohort: Cohort) -> Iterator[str]:
    for first, *others in cohort.patients.values():
        for lesion in others:
            if (lesion.site, lesion.pinned_fold) != (first.site, first.pinned_fold):
                yield f"{cohort.where(lesion)}: another site or fold than the same patient's row {first.row}"
        known = {endpoint: own for lesion in (*others, first) for endpoint, own in lesion.survival.items()}
        for lesion in (lesion for lesion in others if not lesion.survival.items() <= known.items()):
            yield f"{cohort.where(lesion)}: another survival than in the same patient's other rows"
        for twin, lesion in _equal_features([first, *others] if others else []):
            yield f"{cohort.where(lesion)}: every feature equals row {twin.row}; is one scan listed twice?"


def identity_doubts(cohort: Cohort) -> Iterator[Doubt]:
    """A patient who is there twice lands in two folds, and is then predicted from their own label."""
    similar = list(_similar_ids(cohort))
    copied: set[str] = set()
    for first, second, kind, why in sorted(_copies(cohort.lesions, similar), key=lambda found: not found[2].stops):
        first, second = sorted((first, second), key=lambda lesion: lesion.row)
        if first.patient != second.patient and second.patient not in copied:
            copied.add(second.patient)
            cause = f"patient {second.patient!r} may be a copy of patient {first.patient!r} in row {first.row}"
            advice = "if so, delete one of them or list it under `exclude_patients`"
            yield cohort.doubt(kind, second, f"{cause}, since {why}; {advice}")
    for first, second in similar:
        if first.patient not in copied and second.patient not in copied:
            cause = f"the id {second.patient!r} is much like {first.patient!r} in row {first.row}"
            advice = "if they are one, spell the id in one way"
            yield cohort.doubt(SIMILAR_IDS, second, f"{cause}, and they count as two patients; {advice}")


def _similar_ids(cohort: Cohort) -> Iterator[tuple[Lesion, Lesion]]:
    """Such as `001` and `1.0`, or `P-07` and `p7`."""
    alike: dict[tuple[str, ...], list[Lesion]] = {}
    for patient, (lesion, *_) in cohort.patients.items():
        parts = re.findall(r"\d+|[^\W\d_]+", normalised_text(patient).removesuffix(".0"))
        alike.setdefault(tuple(part.lstrip("0") for part in parts), []).append(lesion)
    for lesions in alike.values():
        yield from pairwise(sorted(lesions, key=lambda lesion: lesion.row))


def _copies(
    lesions: Sequence[Lesion], similar: Sequence[tuple[Lesion, Lesion]]
) -> Iterator[tuple[Lesion, Lesion, DoubtKind, str]]:
    if len(lesions) < 2:
        return
    features = np.array([lesion.features.array for lesion in lesions])
    clinical = np.array([_as_numbers([own.clinical[name] for own in lesions]) for name in lesions[0].clinical])
    clinical = clinical.reshape(-1, len(lesions)).T
    # A second scan repeats only the clinical values, and a misfiled scan only the features.
    groups = {"clinical columns": clinical, "features": features}
    if clinical.size and features.size:
        groups = {"columns": np.hstack([clinical, features])} | groups
    for what, values in groups.items():
        for first, second, copy in _copies_in(values, lesions, similar) if values.size else ():
            kind = COPIED_PATIENT if copy.agreeing >= NEARLY_ALL * copy.compared else PARTLY_COPIED
            yield first, second, kind, f"they agree in {copy.agreeing} of {copy.compared} {what}, apart from rounding"
    # Too few rows say nothing about chance.
    yield from ((*pair, COPIED_PATIENT, "every feature is equal") for pair in _equal_features(lesions))


def _copies_in(
    values: np.ndarray, lesions: Sequence[Lesion], similar: Sequence[tuple[Lesion, Lesion]]
) -> Iterator[tuple[Lesion, Lesion, Copy]]:
    # A patient's clinical values are repeated for each lesion, and must count once.
    once: dict[tuple[str, int], int] = {}
    for i, lesion in enumerate(lesions):
        once.setdefault((lesion.patient, hash(values[i].tobytes())), i)
    kept = [lesions[i] for i in once.values()]
    position = {lesion: i for i, lesion in enumerate(kept)}
    owners = _as_numbers([lesion.patient for lesion in kept])
    for copy in find_copies(values[list(once.values())], owners, [(position[a], position[b]) for a, b in similar]):
        yield kept[copy.first], kept[copy.second], copy


def _as_numbers(values: Sequence[float | str | None]) -> np.ndarray:
    codes = {text: code for code, text in enumerate(sorted({v for v in values if isinstance(v, str)}), start=1)}
    return np.array([codes[value] if isinstance(value, str) else value for value in values], float)


def _equal_features(lesions: Sequence[Lesion]) -> Iterator[tuple[Lesion, Lesion]]:
    seen: dict[bytes, Lesion] = {}
    for lesion in lesions:
        values = lesion.features.array
        twin = seen.setdefault(hashlib.sha256(values.tobytes()).digest(), lesion)
        if twin is not lesion and len(np.unique(values)) >= MIN_DIFFERENT_FEATURES:
            yield twin, lesion
