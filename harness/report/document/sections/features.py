"""The features that are most associated with the label."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from scipy.stats import false_discovery_control

from harness.files import read_json
from harness.report.document.blocks import Block, TableBlock
from harness.report.leaderboard import p_text
from harness.results.folder import StoredRun
from harness.stats.chance import COIN_TOSS
from harness.stats.ranking import ALPHA
from harness.wording import count

TOP_FEATURES = 15
HEADER = ("Feature", "Source", "Patients", "AUC", "Higher in", "p", "q")


class _FeatureTest(NamedTuple):
    """The stored Mann–Whitney test of one feature against the label."""

    feature: str
    auc: float
    p: float
    patients: int


class _AssociationRow(NamedTuple):
    """The cells under `HEADER`."""

    feature: str
    sources: str
    patients: int
    auc: float
    higher_in: str | None
    p: float
    q: float


def blocks(run: StoredRun) -> Iterator[Block]:
    sources_by_test, incomplete_sources = _read_tests(run)
    for source in incomplete_sources:
        yield f"The features of {source} are left out: run it again to add them."
    if not sources_by_test:
        return
    rows = _ranked_rows(sources_by_test, run.titles)
    discoveries = sum(row.q < ALPHA for row in rows)
    yield (
        f"Of {count(len(rows), 'feature')} that vary, {discoveries} differ by label at a false discovery "
        f"rate of {ALPHA:.0%} (Mann–Whitney; q is Benjamini and Hochberg's, over all of them). Each patient counts "
        "once, with the largest lesion's value (the mean over lesions, without masks)."
    )
    yield (
        "This is descriptive. It uses all cross-validated patients at once, so the top AUCs are optimistic and do "
        "not compare with the entries'. Choosing features from this list and then cross-validating would leak."
    )
    formats = {"p": p_text, "q": p_text}
    caption = "The features most associated with the label."
    yield TableBlock("top_features", caption, HEADER, rows[:TOP_FEATURES], formats)
    if len(rows) > TOP_FEATURES:
        yield TableBlock("feature_associations", "All features.", HEADER, rows, formats, folded=True)


def _read_tests(run: StoredRun) -> tuple[dict[_FeatureTest, list[str]], list[str]]:
    """Reads the features' tests, each with its sources. Also lists the sources whose tests were not all stored.

    A source is the cohort's table or an entry. Sources with an identical test of a feature share one item.
    """
    keys_by_source = {"the table": run.cohort.feature_sets}
    keys_by_source |= {name: entry.feature_sets for name, entry in run.entries.items()}
    sources_by_test: dict[_FeatureTest, list[str]] = {}
    incomplete_sources = []
    for source, keys in keys_by_source.items():
        for key in keys:
            path = run.association_path(key)
            if not path.exists():
                incomplete_sources.append(source)
                break
            for feature, values in read_json(path).items():
                sources_by_test.setdefault(_FeatureTest(feature, *values), []).append(source)
    return sources_by_test, incomplete_sources


def _ranked_rows(sources_by_test: Mapping[_FeatureTest, list[str]], titles: Mapping[str, str]) -> list[_AssociationRow]:
    """Adds the q-values, and puts the lowest p-value first."""
    q_values = false_discovery_control([test.p for test in sources_by_test])
    rows = []
    for (test, sources), q_value in zip(sources_by_test.items(), q_values, strict=True):
        title = titles.get(test.feature, test.feature)
        higher_in = _class_with_higher_values(test.auc)
        row = _AssociationRow(title, ", ".join(sources), test.patients, test.auc, higher_in, test.p, float(q_value))
        rows.append(row)
    return sorted(rows, key=lambda row: (row.p, row.feature))


def _class_with_higher_values(auc: float) -> str | None:
    if auc > COIN_TOSS:
        return "positives"
    if auc < COIN_TOSS:
        return "negatives"
    return None
