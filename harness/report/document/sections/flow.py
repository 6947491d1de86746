"""The patient flow: who was left out, and where the others went."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.records import CohortRecord, PatientRecord
from harness.wording import count

# Places in the diagram, in inches from its top left corner. The trunk is the vertical line through the main boxes.
WIDTH = 6.5
TRUNK_X = 2
EXCLUDED_X = 3.4
EXTERNAL_X = 4.7
TOP_Y = 0.25


class _FlowStep(NamedTuple):
    """A box of the diagram, and a row of its table."""

    title: str
    patients: int
    positives: int | None = None


def blocks(cohort: CohortRecord) -> Iterator[Block]:
    in_table = _FlowStep("In the table", len(cohort.patients) + sum(cohort.exclusions.values()))
    excluded = [_FlowStep(f"Excluded: {reason}", patients) for reason, patients in cohort.exclusions.items()]
    included = _included_steps(cohort)
    yield Chart(
        "flow",
        "Patient flow. A row without a usable label or image excludes its whole patient, for every entry.",
        _draw_diagram(in_table, cohort.exclusions, included),
        TableBlock("flow", "", ["Step", "Patients", "Positive"], [in_table, *excluded, *included]),
    )


def _included_steps(cohort: CohortRecord) -> list[_FlowStep]:
    """Counts all included patients, then the cross-validated ones and the external ones, where there are any."""
    steps = [_step_with_counts("Included", cohort.patients)]
    if cross_validated := cohort.select_patients(external=False):
        folds = len({patient.fold for patient in cross_validated})
        steps.append(_step_with_counts(f"Cross-validated in {folds} folds", cross_validated))
    if external := cohort.select_patients(external=True):
        steps.append(_step_with_counts("External validation", external))
    return steps


def _step_with_counts(title: str, patients: Sequence[PatientRecord]) -> _FlowStep:
    return _FlowStep(title, len(patients), sum(patient.label for patient in patients))


def _draw_diagram(in_table: _FlowStep, exclusions: Mapping[str, int], included: Sequence[_FlowStep]) -> Figure:
    exclusions_height = 0.6 + 0.16 * len(exclusions)
    excluded_y = 0.45 + exclusions_height / 2
    included_y = 0.75 + exclusions_height
    bottom_y = included_y + 0.9
    figure = charts.blank_figure(exclusions_height + 2.3, WIDTH)
    panel = figure.add_subplot(xlim=(0, WIDTH), ylim=(exclusions_height + 2, 0))
    panel.set_axis_off()

    _draw_line(panel, [TRUNK_X, TRUNK_X], [TOP_Y, included_y])
    _draw_box(panel, TRUNK_X, TOP_Y, f"{in_table.title}: {count(in_table.patients, 'patient')}")

    excluded_lines = [f"Excluded: {sum(exclusions.values())}"]
    for reason, patients in exclusions.items():
        excluded_lines.append(f"{patients} {charts.wrap_label(reason, width=44, lines=1)}")
    _draw_line(panel, [TRUNK_X, EXCLUDED_X], [excluded_y, excluded_y])
    _draw_box(panel, EXCLUDED_X, excluded_y, "\n".join(excluded_lines), alignment="left")

    places = [(TRUNK_X, included_y), (TRUNK_X, bottom_y), (EXTERNAL_X, bottom_y)]
    for (x, y), step in zip(places, included, strict=False):
        _draw_line(panel, [TRUNK_X, x, x], [included_y, included_y, y])
        _draw_box(panel, x, y, f"{step.title}\n{count(step.patients, 'patient')}, {step.positives} positive")
    return figure


def _draw_line(panel: Axes, x: Sequence[float], y: Sequence[float]) -> None:
    panel.plot(x, y, color=charts.GREY, linewidth=0.8)


def _draw_box(panel: Axes, x: float, y: float, text: str, alignment: str = "center") -> None:
    frame = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": charts.BLUE}
    panel.text(x, y, text, ha=alignment, va="center", bbox=frame)
