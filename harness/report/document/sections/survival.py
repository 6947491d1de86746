"""Survival by the true label, and by the class that each entry predicted for patients it had not seen."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from math import ceil
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from harness.files import csv_text
from harness.privacy import LEAST_PATIENTS
from harness.report.document import charts
from harness.report.document.blocks import Attachment, Block, Chart, TableBlock
from harness.report.leaderboard import NOTHING, p_text
from harness.results.folder import StoredRun
from harness.results.records import PatientRecord
from harness.stats import survival

LABEL = "label"
NO_RATIO = "not estimable"
Calls = Mapping[str, tuple[np.ndarray, np.ndarray]]
"""By `label` or entry: each patient's class (1, 0, or NaN from a constant model) and score."""


@dataclass(frozen=True)
class Grouping:
    """The patients with follow-up for one endpoint, divided in two."""

    name: str
    times: np.ndarray
    events: np.ndarray
    is_positive: np.ndarray
    scores: np.ndarray

    @property
    def sides(self) -> tuple[np.ndarray, np.ndarray]:
        return self.is_positive, ~self.is_positive

    @property
    def is_shown(self) -> bool:
        return min(side.sum() for side in self.sides) >= LEAST_PATIENTS

    @cached_property
    def contrast(self) -> survival.SurvivalComparison:
        return (
            survival.compare_survival(self.times, self.events, self.is_positive)
            if self.is_shown
            else survival.SurvivalComparison()
        )

    @property
    def ratio_text(self) -> str:
        if not self.is_shown:
            return NOTHING
        ratio, low, high, _ = self.contrast
        if ratio is None or low is None or high is None:
            return NO_RATIO
        return f"{_ratio_figure(ratio)} ({_ratio_figure(low)}–{_ratio_figure(high)})"

    @property
    def p_text(self) -> str:
        return NOTHING if self.contrast.logrank_p is None else p_text(self.contrast.logrank_p)

    def c_indices(self) -> list[float | None]:
        """Of the class, and of the score."""
        risks = (self.is_positive.astype(float), self.scores)
        return [survival.c_index(self.times, self.events, own) if self.is_shown else None for own in risks]

    def summary(self, side: np.ndarray) -> str:
        if not self.is_shown:
            return "withheld"
        median = survival.median_time(self.times[side], self.events[side])
        text = "not reached" if median is None else f"{median:.3g}" if median < 100 else f"{median:.0f}"
        return f"{self.events[side].sum()}/{side.sum()}; {text}"


def _ratio_figure(ratio: float) -> str:
    """A strong protective effect must not be printed as 0.00."""
    return f"{ratio:.2f}" if ratio >= 0.01 else f"{ratio:.1g}"


def groupings(run: StoredRun, *, external: bool = False) -> dict[str, list[Grouping]]:
    """By endpoint: by the label, then by each model and then by each score, the best first."""
    patients = run.cohort.group(external=external)
    found: dict[str, list[Grouping]] = {}
    calls = _calls(run, patients, external) if run.cohort.endpoints and patients else {}
    for endpoint in run.cohort.endpoints:
        who = [index for index, patient in enumerate(patients) if endpoint in patient.survival]
        if len(who) >= LEAST_PATIENTS:
            times, events = np.transpose([patients[index].survival[endpoint] for index in who])
            found[endpoint] = []
            for name, (classes, scores) in calls.items():
                has_class = ~np.isnan(classes[who])
                if has_class.any():
                    columns = times, events > 0, classes[who] == 1, scores[who]
                    found[endpoint].append(Grouping(name, *(column[has_class] for column in columns)))
    return found


def _calls(run: StoredRun, patients: Sequence[PatientRecord], external: bool) -> Calls:
    labels = np.array([patient.label for patient in patients], float)
    calls = {LABEL: (labels, labels)}
    rows = {row.name: row for row in run.rows}
    by_entry = run.scores(external=external)
    for name in sorted(by_entry, key=lambda name: not rows[name].fitted):
        row, scores = rows[name], by_entry[name]
        first_repeat = scores.probabilities[0]
        if not external:
            classes = scores.calls(run.results.target_sensitivity, fitted=row.fitted)[0]
        elif row.threshold is None:
            classes = np.full(len(patients), np.nan)
        else:
            classes = (first_repeat >= row.threshold).astype(float)
        calls[name if name != LABEL else f"{name} (entry)"] = classes, first_repeat
    return calls


def without_classes(run: StoredRun, external: bool) -> Iterator[str]:
    patients = run.cohort.group(external=external)
    who = "external patients" if external else "patients"
    for name, (classes, _) in _calls(run, patients, external).items() if patients else ():
        lacking = int(np.isnan(classes).sum())
        if lacking == len(classes):
            yield f"{name} does not divide the {who}, since it has no threshold for them."
        elif lacking:
            yield f"{name} leaves out {lacking} of the {who}, since the model of their fold is constant."


def blocks(run: StoredRun) -> Iterator[Block]:
    if not run.cohort.endpoints:
        return
    yield (
        "A patient's predicted class is from the first repeat of the folds: from the model that did not train on them, "
        "at a threshold chosen on the other folds. No entry saw these columns. The hazard ratios are of positive "
        "against negative patients, and are not adjusted for anything. The p-values are not corrected for the number "
        "of entries."
    )
    if lacking := [name for name in run.cohort.endpoints if name not in groupings(run)]:
        yield f"Too few patients have both a time and an event for: {', '.join(lacking)}."
    for prefix, external in (("", False), ("external_", True)):
        yield from without_classes(run, external)
        rows: list[list[Any]] = []
        for number, (endpoint, own) in enumerate(groupings(run, external=external).items(), 1):
            title, ending = run.titles.get(endpoint, endpoint), f"_{number}" * (number > 1)
            rows += ([title, group.name, *group.contrast, *group.c_indices()] for group in own)
            about = f"{title}{', external patients' * external} (n = {len(own[0].times)})"
            unit, drawn = run.cohort.endpoints[endpoint], [group for group in own if group.is_shown]
            for more, groups in (("", drawn[:3]), ("_others", drawn[3:])):
                if groups:
                    yield _curves(f"{prefix}kaplan_meier{ending}{more}", about, unit, groups)
            yield _table(f"{prefix}survival_table{ending}", about, unit, own)
        if rows:
            header = ["endpoint", "group", *survival.SurvivalComparison._fields, "c_index", "c_index_of_score"]
            yield Attachment(f"{prefix}survival.csv", "These figures, unrounded.", csv_text(header, rows))


def _table(file: str, about: str, unit: str | None, groups: Sequence[Grouping]) -> TableBlock:
    header = ["Divided by", "Positive", "Negative", "Hazard ratio (95% CI)", "Log-rank p", "C, class", "C, score"]
    rows = [[g.name, *map(g.summary, g.sides), g.ratio_text, g.p_text, *g.c_indices()] for g in groups]
    caption = (
        f"{about}. Each group has its events/patients, and its median time{f' ({unit})' * bool(unit)}. C is Harrell's "
        f"C-index. Figures are withheld where a group has fewer than {LEAST_PATIENTS} patients."
    )
    if any(group.ratio_text == NO_RATIO for group in groups):
        caption += f" A hazard ratio is {NO_RATIO} where one group has no event while the other is still followed."
    return TableBlock(file, caption, header, rows)


def _curves(file: str, about: str, unit: str | None, groups: Sequence[Grouping]) -> Chart:
    across = min(len(groups), 3)
    figure = charts.blank(0.5 + 2.35 * ceil(len(groups) / across), charts.WIDTH if across > 1 else charts.COLUMN)
    for index, group in enumerate(groups):
        _draw(figure.add_subplot(ceil(len(groups) / across), across, index + 1), group)
    figure.axes[0].legend(loc="lower left", fontsize=6.5, borderaxespad=0)
    figure.supxlabel(f"Time{f' ({charts.label(unit, 12, 1)})' if unit else ''}, and the numbers at risk", size=8)
    figure.supylabel("Share without the event", size=8)
    caption = (
        f"Kaplan–Meier curves: {about}. Under each time are the positive and the negative patients at risk. A curve "
        f"ends where fewer than {LEAST_PATIENTS} remain. HR is the hazard ratio (95% CI), and p is the log-rank test's."
    )
    return Chart(file, caption, figure)


def _draw(panel: Axes, group: Grouping) -> None:
    ticks = MaxNLocator(5, steps=[1, 1.2, 2, 2.4, 5, 6, 10]).tick_values(0, np.sort(group.times)[-LEAST_PATIENTS] or 1)
    styles = (("positive", charts.ORANGE, "--"), ("negative", charts.BLUE, "-"))
    for line, (side, (name, colour, dashes)) in enumerate(zip(group.sides, styles, strict=True)):
        at, height = survival.kaplan_meier(group.times[side], group.events[side])
        end = np.sort(group.times[side])[-LEAST_PATIENTS]
        x, y = [*at[at <= end], end], [*height[at <= end], height[at <= end][-1]]
        panel.step(x, y, where="post", color=colour, linestyle=dashes, linewidth=1.2, label=name)
        for tick in ticks:
            at_risk, below = str((group.times[side] >= tick).sum()), (0, -23 - 9 * line)
            panel.annotate(at_risk, (tick, 0), below, textcoords="offset points", ha="center", size=6.5, color=colour)
    who = "True label" if group.name == LABEL else charts.label(group.name, 28)
    title = f"{who}\nHR {group.ratio_text}, p {group.p_text}"
    panel.set(title=title, xticks=ticks, xlim=(0, ticks[-1]), ylim=(0, 1.02))
