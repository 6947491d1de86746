"""How a check of one lesion's files reports a problem or a doubt, with its place in the table."""

from typing import NamedTuple, Self

from harness.cohort.model import Cohort, ImageSource, Lesion, MaskSource
from harness.doubts import Doubt, DoubtKind
from harness.problems import REPLACE_FILE, Problem, Remedy, exclude_patient


class Finding(NamedTuple):
    """A doubt about a scan or a mask, before it is tied to a lesion."""

    kind: DoubtKind
    cause: str
    remedies: tuple[Remedy, ...] = (REPLACE_FILE,)

    def about(self, subject: object) -> Self:
        """Gives a copy whose cause begins with `subject`, such as the file's path."""
        return self._replace(cause=f"{subject}: {self.cause}")

    def as_doubt(self, cohort: Cohort, lesion: Lesion) -> Doubt:
        """Ties the finding to a lesion. The doubt gets no column, since a user accepts it by the patient's id."""
        return cohort.doubt(self.kind, lesion, self.cause, remedies=self.remedies)


def lesion_problem(
    cohort: Cohort,
    lesion: Lesion,
    kind: str,
    cause: str,
    *,
    source: ImageSource | MaskSource | None = None,
    remedies: tuple[Remedy, ...] = (),
) -> Problem:
    """Makes a problem with one of the lesion's files (`source`) or, without one, with its row of the table.

    Leaving the patient out is always the last remedy.
    """
    file = source.path if source else cohort.table
    return Problem(
        kind,
        f"{cohort.where(lesion)}: {cause}",
        file=file,
        patient=lesion.patient,
        row=lesion.row,
        column=_column_of(cohort, lesion, source) if source else None,
        remedies=(*remedies, exclude_patient(lesion.patient)),
    )


def _column_of(cohort: Cohort, lesion: Lesion, source: ImageSource | MaskSource) -> str | None:
    """Gives the title of the column in which the lesion's row names this file."""
    benchmark = cohort.benchmark
    for name, columns in benchmark.images.items():
        if source == lesion.images.get(name):
            return columns.image
        if source == lesion.masks.get(name):
            return columns.mask or benchmark.mask
        if source == lesion.second_masks.get(name):
            return benchmark.second_mask_of(name)
    return None
