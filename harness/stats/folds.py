"""The one rule by which patients are assigned to stratified folds."""

from collections.abc import Callable, Hashable, Iterable
from typing import Any, TypeVar

PatientKey = TypeVar("PatientKey", bound=Hashable)


def stratified_folds(
    patients: Iterable[PatientKey], folds: int, *, order_by: Callable[[PatientKey], Any]
) -> dict[PatientKey, int]:
    """Each patient's fold, counted from 0, in the order in which the patients were given.

    The patients are sorted by `order_by`, and then go to the folds in turn. So the first part of the sort key, such as
    the label, is spread as evenly as possible over the folds, and the next part is spread within each of its values.

    >>> labels = {"a": 1, "b": 0, "c": 1, "d": 0}
    >>> stratified_folds(labels, 2, order_by=labels.get)
    {'a': 0, 'b': 0, 'c': 1, 'd': 1}
    """
    patients = list(patients)
    position_of = {patient: position for position, patient in enumerate(sorted(patients, key=order_by))}
    return {patient: position_of[patient] % folds for patient in patients}
