"""Who was left out, and where the others went."""

from collections.abc import Iterator

from matplotlib.figure import Figure

from harness.report.document import charts
from harness.report.document.blocks import Block, Chart, TableBlock
from harness.results.records import CohortRecord, PatientRecord
from harness.wording import count


def blocks(cohort: CohortRecord) -> Iterator[Block]:
    excluded, internal = cohort.exclusions, cohort.group(external=False)
    listed, folds = len(cohort.patients) + sum(excluded.values()), len({patient.fold for patient in internal})
    parts = {f"Cross-validated in {folds} folds": internal, "External validation": cohort.group(external=True)}
    groups = {"Included": cohort.patients} | {name: patients for name, patients in parts.items() if patients}
    rows = [
        ("In the table", listed, None),
        *((f"Excluded: {reason}", number, None) for reason, number in excluded.items()),
        *((name, len(group), sum(p.label for p in group)) for name, group in groups.items()),
    ]
    yield Chart(
        "flow",
        "Patient flow. A row without a usable label or image excludes its whole patient, for every entry.",
        _diagram(listed, excluded, groups),
        TableBlock("flow", "", ["Step", "Patients", "Positive"], rows),
    )


def _diagram(listed: int, excluded: dict[str, int], groups: dict[str, list[PatientRecord]]) -> Figure:
    gap = 0.6 + 0.16 * len(excluded)  # One unit is an inch.
    figure = charts.blank(gap + 2.3, 6.5)
    panel = figure.add_subplot(xlim=(0, 6.5), ylim=(gap + 2, 0))
    panel.set_axis_off()

    def box(x: float, y: float, text: str, align: str = "center") -> None:
        frame = {"boxstyle": "round,pad=0.5", "facecolor": "white", "edgecolor": charts.BLUE}
        panel.text(x, y, text, ha=align, va="center", bbox=frame)

    middle, included = 0.45 + gap / 2, 0.75 + gap
    panel.plot([2, 2], [0.25, included], [2, 3.4], [middle, middle], color=charts.GREY, linewidth=0.8)
    box(2, 0.25, f"In the table: {count(listed, 'patient')}")
    reasons = (f"{number} {charts.label(reason, 44, 1)}" for reason, number in excluded.items())
    box(3.4, middle, "\n".join([f"Excluded: {sum(excluded.values())}", *reasons]), "left")
    places = [(2, included), (2, included + 0.9), (4.7, included + 0.9)]
    for (x, y), (name, group) in zip(places, groups.items(), strict=False):
        panel.plot([2, x, x], [included, included, y], color=charts.GREY, linewidth=0.8)
        box(x, y, f"{name}\n{count(len(group), 'patient')}, {sum(p.label for p in group)} positive")
    return figure
