"""The features most associated with the label."""

from collections.abc import Iterator

from scipy.stats import false_discovery_control

from harness.files import read_json
from harness.report.document.blocks import Block, TableBlock
from harness.report.leaderboard import p_text
from harness.results.folder import StoredRun
from harness.results.records import CohortRecord, EntryRecord
from harness.stats.ranking import ALPHA
from harness.wording import count

SHOWN = 15
HEADER = ("Feature", "Source", "Patients", "AUC", "Higher in", "p", "q")


def blocks(run: StoredRun) -> Iterator[Block]:
    # Entries with the same settings for a feature share one test of it.
    sources: dict[tuple[str, float, float, int], list[str]] = {}
    records: dict[str, CohortRecord | EntryRecord] = {"the table": run.cohort, **run.entries}
    for source, record in records.items():
        for key in record.feature_sets:
            if not (path := run.association_path(key)).exists():
                yield f"The features of {source} are left out: run it again to add them."
                break
            for name, test in read_json(path).items():
                sources.setdefault((name, *test), []).append(source)
    if not sources:
        return
    adjusted = false_discovery_control([p for _, _, p, _ in sources])
    rows = [
        (
            run.titles.get(name, name),
            ", ".join(who),
            n,
            auc,
            "positives" if auc > 0.5 else "negatives" if auc < 0.5 else None,
            p,
            float(q),
        )
        for ((name, auc, p, n), who), q in zip(sources.items(), adjusted, strict=True)
    ]
    rows.sort(key=lambda row: (row[5], row[0]))
    yield (
        f"Of {count(len(rows), 'feature')} that vary, {(adjusted < ALPHA).sum()} differ by label at a false discovery "
        f"rate of {ALPHA:.0%} (Mann–Whitney; q is Benjamini and Hochberg's, over all of them). Each patient counts "
        "once, with the largest lesion's value (the mean over lesions, without masks)."
    )
    yield (
        "This is descriptive. It uses all cross-validated patients at once, so the top AUCs are optimistic and do "
        "not compare with the entries'. Choosing features from this list and then cross-validating would leak."
    )
    formats = {"p": p_text, "q": p_text}
    yield TableBlock("top_features", "The features most associated with the label.", HEADER, rows[:SHOWN], formats)
    if len(rows) > SHOWN:
        yield TableBlock("feature_associations", "All features.", HEADER, rows, formats, folded=True)
