"""Draws `report.html`, in a process of its own.

Only that process imports the sections, since their libraries take seconds to import.
"""

from collections.abc import Collection, Mapping
from pathlib import Path

from harness.report.document.drawing_process import in_drawing_process
from harness.results.folder import StoredRun
from harness.results.predictions import Scores
from harness.results.records import CohortRecord
from harness.results.schema import Evaluation


def run_page(run: StoredRun, exports: Path, formats: Collection[str] = ()) -> str:
    """Returns a run's page, and writes its figures and tables into the folder `exports`.

    Figures are saved as SVG and PNG, and in any further `formats`.
    """
    return in_drawing_process(_draw_run_page, run, exports, tuple(formats))


def evaluation_page(results: Evaluation, cohort: CohortRecord, scores: Mapping[str, Scores], exports: Path) -> str:
    """Returns an external validation's page, and writes its figures and tables into the folder `exports`."""
    return in_drawing_process(_draw_evaluation_page, results, cohort, dict(scores), exports)


def _draw_run_page(run: StoredRun, exports: Path, formats: Collection[str]) -> str:
    from harness.report.document import contents

    return contents.render_run(run, exports, formats)


def _draw_evaluation_page(
    results: Evaluation, cohort: CohortRecord, scores: Mapping[str, Scores], exports: Path
) -> str:
    from harness.report.document import contents

    return contents.render_evaluation(results, cohort, scores, exports)
