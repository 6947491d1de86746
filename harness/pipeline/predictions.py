"""From finished jobs to one answer a patient."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from harness.cohort.identifiers import without_cells
from harness.cohort.model import Cohort
from harness.pipeline.attempt import Attempt
from harness.pipeline.plan import Fold
from harness.report.results import EXTERNAL
from harness.stats.metrics import mean_of_known, segmentation_metrics


@dataclass(frozen=True)
class Predictions:
    probabilities: dict[str, float] = field(default_factory=dict)
    """By patient: the highest of their lesions'."""
    flagged: dict[str, set[str]] = field(default_factory=dict)
    """The patients under each flag."""
    explanations: list[tuple[str, str, str, Any]] = field(default_factory=list)
    """Patient, lesion, name and value."""

    def flag_counts(self, cohort: Cohort) -> dict[str, int]:
        """Fit to be published."""
        public: dict[str, set[str]] = {}
        for flag, patients in self.flagged.items():
            public.setdefault(without_cells(flag, cohort), set()).update(patients)
        return {flag: len(patients) for flag, patients in sorted(public.items())}


def gather(folds: Iterable[Fold]) -> Predictions:
    found = Predictions()
    for fold in folds:
        for unit, prediction in zip(fold.held_out, fold.task.result()["predictions"], strict=True):
            patient, lesions = unit.patient, " ".join(lesion.name for lesion in unit.lesions)
            found.probabilities[patient] = max(found.probabilities.get(patient, 0.0), prediction["probability"])
            for flag in prediction["flags"]:
                found.flagged.setdefault(flag, set()).add(patient)
            said = [*prediction["explanation"].items(), *(("flag", flag) for flag in prediction["flags"])]
            found.explanations.extend((patient, lesions, name, value) for name, value in said)
    return found


def segmentation(attempt: Attempt) -> dict[str, float | None] | None:
    """Each metric is the mean over held-out scans, against their masks grown by `margin_mm`."""
    scores = (task for name, task in attempt.scores.items() if name != EXTERNAL)
    scans = [segmentation_metrics(**counts) for task in scores for counts in task.result()["counts"]]
    if not scans:
        return None
    means = {name: mean_of_known([scan[name] for scan in scans]) for name in scans[0]}
    return means | {"margin_mm": attempt.plan.manifest.training_mask_margin_mm}
