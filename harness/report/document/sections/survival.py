"""Survival by the true label, and by the class that each entry predicted for patients it had not seen."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.files import csv_text
from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts
from harness.report.document.blocks import EXTERNAL_PREFIX, Attachment, Block, Chart, TableBlock
from harness.report.leaderboard import NOTHING, p_text
from harness.results.folder import StoredRun
from harness.stats import survival

BY_LABEL = "label"
"""The name of the grouping by the true label. Every other grouping has the name of its entry."""
NO_RATIO = "not estimable"
PANELS_ACROSS = 3
"""The main figure has one row of Kaplan–Meier panels. Further groupings go into a second figure."""
SMALLEST_RATIO_WITH_TWO_DECIMALS = 0.01
SHORTEST_TIME_WITHOUT_DECIMALS = 100
PANEL_HEIGHT_INCHES = 2.35
AXIS_TITLE_HEIGHT_INCHES = 0.5
TICK_STEPS = (1, 1.2, 2, 2.4, 5, 6, 10)
"""The distance between two ticks is one of these times a power of ten. That allows 6, 12 or 24 months."""
AT_RISK_OFFSET_POINTS = 23
"""How far under the time axis the first line of the numbers at risk is written."""
AT_RISK_LINE_HEIGHT_POINTS = 9


class _PatientClasses(NamedTuple):
    """How the label, or one entry, classifies each patient."""

    classes: np.ndarray
    """1 or 0. It is NaN where a constant model gives no class."""
    scores: np.ndarray


@dataclass(frozen=True)
class Grouping:
    """The patients with follow-up for one endpoint, divided into a positive and a negative group."""

    name: str
    times: np.ndarray
    events: np.ndarray
    is_positive: np.ndarray
    scores: np.ndarray

    @property
    def is_shown(self) -> bool:
        """Whether both groups are so large that their statistics cannot identify a patient."""
        return min(self.is_positive.sum(), (~self.is_positive).sum()) >= LEAST_PATIENTS

    @cached_property
    def comparison(self) -> survival.SurvivalComparison:
        """The hazard ratio and the log-rank test. All their values are None where the grouping is not shown."""
        if not self.is_shown:
            return survival.SurvivalComparison()
        return survival.compare_survival(self.times, self.events, self.is_positive)

    @property
    def ratio_text(self) -> str:
        """The hazard ratio with its interval, as in "1.62 (1.08–2.44)"."""
        if not self.is_shown:
            return NOTHING
        ratio, low, high, _logrank_p = self.comparison
        if ratio is None or low is None or high is None:
            return NO_RATIO
        return f"{_rounded_ratio(ratio)} ({_rounded_ratio(low)}–{_rounded_ratio(high)})"

    @property
    def p_text(self) -> str:
        """The p-value of the log-rank test."""
        return NOTHING if self.comparison.logrank_p is None else p_text(self.comparison.logrank_p)

    def c_indices(self) -> tuple[float | None, float | None]:
        """Gives Harrell's C-index of the classes, and that of the scores."""
        if not self.is_shown:
            return None, None
        of_classes = survival.c_index(self.times, self.events, self.is_positive.astype(float))
        of_scores = survival.c_index(self.times, self.events, self.scores)
        return of_classes, of_scores

    def group_text(self, *, positive: bool) -> str:
        """Writes one group's events, patients and median time, as in "12/40; 18.5"."""
        if not self.is_shown:
            return "withheld"
        is_member = self.is_positive == positive
        median = survival.median_time(self.times[is_member], self.events[is_member])
        return f"{self.events[is_member].sum()}/{is_member.sum()}; {_median_text(median)}"


def _rounded_ratio(ratio: float) -> str:
    """Gives two decimals, unless a strong protective effect would then be printed as 0.00."""
    return f"{ratio:.2f}" if ratio >= SMALLEST_RATIO_WITH_TWO_DECIMALS else f"{ratio:.1g}"


def _median_text(median_time: float | None) -> str:
    if median_time is None:
        return "not reached"
    if median_time < SHORTEST_TIME_WITHOUT_DECIMALS:
        return f"{median_time:.3g}"
    return f"{median_time:.0f}"


def groupings(run: StoredRun, *, external: bool = False) -> dict[str, list[Grouping]]:
    """Gives the groupings of each endpoint that enough patients have follow-up for.

    The first is by the true label. The fitted models follow, and then the ready-made scores that the benchmark file
    lists under [scores]. Both are in the leaderboard's order.
    """
    patients = run.cohort.select_patients(external=external)
    if not (run.cohort.endpoints and patients):
        return {}
    classes_by_name = _classes_by_name(run, external=external)
    by_endpoint: dict[str, list[Grouping]] = {}
    for endpoint in run.cohort.endpoints:
        followed = [index for index, patient in enumerate(patients) if endpoint in patient.survival]
        if len(followed) < LEAST_PATIENTS:
            continue
        times, events = np.transpose([patients[index].survival[endpoint] for index in followed])
        by_endpoint[endpoint] = []
        for name, classification in classes_by_name.items():
            classes = classification.classes[followed]
            has_class = ~np.isnan(classes)
            if has_class.any():
                scores = classification.scores[followed][has_class]
                grouping = Grouping(name, times[has_class], events[has_class] > 0, classes[has_class] == 1, scores)
                by_endpoint[endpoint].append(grouping)
    return by_endpoint


def _classes_by_name(run: StoredRun, *, external: bool) -> dict[str, _PatientClasses]:
    """Classifies the patients by their label, by each fitted model and by each ready-made score, in that order."""
    labels = np.array([patient.label for patient in run.cohort.select_patients(external=external)], float)
    classes_by_name = {BY_LABEL: _PatientClasses(labels, labels)}
    rows = {row.name: row for row in run.rows}
    scores_by_entry = run.scores(external=external)
    models = [entry for entry in scores_by_entry if rows[entry].fitted]
    ready_made_scores = [entry for entry in scores_by_entry if not rows[entry].fitted]
    first_repeat = 0
    for entry in models + ready_made_scores:
        row = rows[entry]
        scores = scores_by_entry[entry]
        probabilities = scores.probabilities[first_repeat]
        if not external:
            # Each patient is classified at a threshold that was chosen on the other folds.
            classes = scores.held_out_calls(run.results.target_sensitivity, fitted=row.fitted)[first_repeat]
        elif row.threshold is None:
            classes = np.full(len(labels), np.nan)
        else:
            classes = (probabilities >= row.threshold).astype(float)
        name = f"{entry} (entry)" if entry == BY_LABEL else entry
        classes_by_name[name] = _PatientClasses(classes, probabilities)
    return classes_by_name


def missing_class_notes(run: StoredRun, *, external: bool) -> Iterator[str]:
    """Gives a sentence for each entry that leaves some or all patients without a class."""
    if not run.cohort.select_patients(external=external):
        return
    patients = "external patients" if external else "patients"
    for name, (classes, _scores) in _classes_by_name(run, external=external).items():
        without_class = int(np.isnan(classes).sum())
        if without_class == len(classes):
            yield f"{name} does not divide the {patients}, since it has no threshold for them."
        elif without_class:
            yield f"{name} leaves out {without_class} of the {patients}, since the model of their fold is constant."


def file_name(stem: str, endpoint_number: int = 1, *, external: bool) -> str:
    """Names a file of this section, as in `kaplan_meier` or `external_kaplan_meier_2`. Endpoints count from 1."""
    prefix = EXTERNAL_PREFIX if external else ""
    suffix = f"_{endpoint_number}" if endpoint_number > 1 else ""
    return f"{prefix}{stem}{suffix}"


def blocks(run: StoredRun) -> Iterator[Block]:
    """Gives the text, charts and tables of the report's survival section. A cohort without follow-up has none."""
    if not run.cohort.endpoints:
        return
    yield (
        "A patient's predicted class is from the first repeat of the folds: from the model that did not train on them, "
        "at a threshold chosen on the other folds. No entry saw these columns. The hazard ratios are of positive "
        "against negative patients, and are not adjusted for anything. The p-values are not corrected for the number "
        "of entries."
    )
    analysed_endpoints = groupings(run)
    if skipped_endpoints := [name for name in run.cohort.endpoints if name not in analysed_endpoints]:
        yield f"Too few patients have both a time and an event for: {', '.join(skipped_endpoints)}."
    yield from _cohort_blocks(run, external=False)
    yield from _cohort_blocks(run, external=True)


def _cohort_blocks(run: StoredRun, *, external: bool) -> Iterator[Block]:
    """Gives the curves and tables of every endpoint, for the cross-validated or for the external patients."""
    yield from missing_class_notes(run, external=external)
    unrounded_rows: list[list[Any]] = []
    for number, (endpoint, endpoint_groupings) in enumerate(groupings(run, external=external).items(), 1):
        title = run.titles.get(endpoint, endpoint)
        patients = len(endpoint_groupings[0].times)
        subject = f"{title}, external patients (n = {patients})" if external else f"{title} (n = {patients})"
        unit = run.cohort.endpoints[endpoint]
        drawn = [grouping for grouping in endpoint_groupings if grouping.is_shown]
        chart_name = file_name("kaplan_meier", number, external=external)
        if drawn:
            yield _kaplan_meier_chart(chart_name, subject, unit, drawn[:PANELS_ACROSS])
        if len(drawn) > PANELS_ACROSS:
            yield _kaplan_meier_chart(f"{chart_name}_others", subject, unit, drawn[PANELS_ACROSS:])
        yield _survival_table(file_name("survival_table", number, external=external), subject, unit, endpoint_groupings)
        for grouping in endpoint_groupings:
            unrounded_rows.append([title, grouping.name, *grouping.comparison, *grouping.c_indices()])
    if unrounded_rows:
        header = ["endpoint", "group", "hazard_ratio", "ci_low", "ci_high", "logrank_p", "c_index", "c_index_of_score"]
        name = file_name("survival", external=external)
        yield Attachment(f"{name}.csv", "These figures, unrounded.", csv_text(header, unrounded_rows))


def _survival_table(name: str, subject: str, unit: str | None, table_groupings: Sequence[Grouping]) -> TableBlock:
    header = ["Divided by", "Positive", "Negative", "Hazard ratio (95% CI)", "Log-rank p", "C, class", "C, score"]
    rows = [
        [
            grouping.name,
            grouping.group_text(positive=True),
            grouping.group_text(positive=False),
            grouping.ratio_text,
            grouping.p_text,
            *grouping.c_indices(),
        ]
        for grouping in table_groupings
    ]
    time = f"time ({unit})" if unit else "time"
    caption = (
        f"{subject}. Each group has its events/patients, and its median {time}. C is Harrell's "
        f"C-index. Figures are withheld where a group has fewer than {LEAST_PATIENTS} patients."
    )
    if any(grouping.ratio_text == NO_RATIO for grouping in table_groupings):
        caption += f" A hazard ratio is {NO_RATIO} where one group has no event while the other is still followed."
    return TableBlock(name, caption, header, rows)


def _kaplan_meier_chart(name: str, subject: str, unit: str | None, panel_groupings: Sequence[Grouping]) -> Chart:
    across = min(len(panel_groupings), PANELS_ACROSS)
    down = ceil(len(panel_groupings) / across)
    height = AXIS_TITLE_HEIGHT_INCHES + PANEL_HEIGHT_INCHES * down
    figure = charts.blank_figure(height, charts.PAGE_WIDTH if across > 1 else charts.COLUMN_WIDTH)
    for number, grouping in enumerate(panel_groupings, 1):
        _draw_panel(figure.add_subplot(down, across, number), grouping)
    figure.axes[0].legend(loc="lower left", fontsize=6.5, borderaxespad=0)
    time = f"Time ({charts.wrap_label(unit, width=12, lines=1)})" if unit else "Time"
    figure.supxlabel(f"{time}, and the numbers at risk", size=8)
    figure.supylabel("Share without the event", size=8)
    caption = (
        f"Kaplan–Meier curves: {subject}. Under each time are the positive and the negative patients at risk. A curve "
        f"ends where fewer than {LEAST_PATIENTS} remain. HR is the hazard ratio (95% CI), and p is the log-rank test's."
    )
    return Chart(name, caption, figure)


def _draw_panel(panel: Axes, grouping: Grouping) -> None:
    """Draws the curves of both groups, and writes under each tick how many of their patients are at risk."""
    locator = MaxNLocator(5, steps=TICK_STEPS)
    ticks = locator.tick_values(0, _last_shown_time(grouping.times) or 1)
    groups = (
        ("positive", grouping.is_positive, charts.ORANGE, "--"),
        ("negative", ~grouping.is_positive, charts.BLUE, "-"),
    )
    for text_line, (name, is_member, colour, dashes) in enumerate(groups):
        times = grouping.times[is_member]
        x, y = _shown_curve(times, grouping.events[is_member])
        panel.step(x, y, where="post", color=colour, linestyle=dashes, linewidth=1.2, label=name)
        offset = (0, -AT_RISK_OFFSET_POINTS - AT_RISK_LINE_HEIGHT_POINTS * text_line)
        for tick in ticks:
            at_risk = str((times >= tick).sum())
            panel.annotate(at_risk, (tick, 0), offset, textcoords="offset points", ha="center", size=6.5, color=colour)
    divided_by = "True label" if grouping.name == BY_LABEL else charts.wrap_label(grouping.name, width=28)
    title = f"{divided_by}\nHR {grouping.ratio_text}, p {grouping.p_text}"
    panel.set(title=title, xticks=ticks, xlim=(0, ticks[-1]), ylim=(0, 1.02))


def _last_shown_time(times: np.ndarray) -> float:
    """Gives the last time at which `LEAST_PATIENTS` are still at risk. Later steps could identify a patient."""
    return float(np.sort(times)[-LEAST_PATIENTS])


def _shown_curve(times: np.ndarray, events: np.ndarray) -> tuple[list[float], list[float]]:
    """Gives the times and heights of a Kaplan–Meier curve, as far as it may be shown."""
    step_times, heights = survival.kaplan_meier(times, events)
    end = _last_shown_time(times)
    is_shown = step_times <= end
    last_height = heights[is_shown][-1]
    return [*step_times[is_shown], end], [*heights[is_shown], last_height]
