"""How often `run` calls an entry, or its best setting, better than chance when a table's labels are shuffled.

Run: python scripts/null_labels.py ENTRY BENCHMARK_FILE DATA [LABELLINGS [KEY=VALUES ...]]
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import tomlkit

import harness
from harness.cohort.load import load_cohort
from harness.files import csv_text
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.stats.thresholds import wilson


def main(entry: str, benchmark: str, data: str, labellings: str = "200", *sets: str) -> None:
    file = BenchmarkFile.open(benchmark, data)
    lesions = [own[0] for own in load_cohort(file.spec, Path(data))[0].patients.values()]
    columns = {"clinical": list(lesions[0].clinical), "features": list(lesions[0].features)}
    header = ["id", "shuffled", *columns["clinical"], *columns["features"]]
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(int(labellings)):
            labels = np.random.default_rng(seed).permutation([lesion.label for lesion in lesions]).tolist()
            rows = ([own.patient, y, *map(own.value, header[2:])] for own, y in zip(lesions, labels, strict=True))
            Path(scratch, f"{seed}.csv").write_text(csv_text(header, rows), encoding="utf-8")
            keys = {"name": str(seed), "table": f"{seed}.csv", "patient": "id", **columns}
            Path(scratch, f"{seed}.toml").write_text(tomlkit.dumps(keys | {"label": {"column": "shuffled"}}), "utf-8")
        where = {"benchmark": scratch, "out": Path(scratch, "runs"), "backend": "local", "report": False}
        found = harness.run(entry, set=sets, repeats=1 if sets else None, **where)
    rows = [results["entries"][0] for results in found.values()]
    for what, hits in (
        ("above chance", sum(row["above_chance"] for row in rows)),
        ("an interval that misses 0.5", sum(not row["ci_low"] <= 0.5 <= row["ci_high"] for row in rows)),
    ):
        print("{}: {} of {}, {:.1%} (95% CI {:.1%} to {:.1%})".format(what, hits, len(rows), *wilson(hits, len(rows))))
    print(f"mean AUC: {np.mean([row['auc'] for row in rows]):.3f}")
    if sets:
        print(f"mean AUC less its optimism: {np.mean([row['auc'] - row['best_of']['optimism'] for row in rows]):.3f}")
    print(f"mean sensitivity + specificity: {np.mean([row['sensitivity'] + row['specificity'] for row in rows]):.3f}")


if __name__ == "__main__":
    main(*sys.argv[1:])
