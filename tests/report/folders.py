"""Run folders made from records, which takes no jobs."""

import numpy as np
from scipy.special import expit

from harness.report import files
from harness.results.folder import RunFolder
from harness.results.records import CohortRecord, read_entry_record

HOSTILE = "<script>alert(1)</script> $\\x$"
CHINESE = "中山医院"


def patients():
    """Site c has no positive, and one patient has a site and a diagnosis of their own."""
    rng = np.random.default_rng(0)
    sites = [HOSTILE] * 60 + [CHINESE] * 60 + ["c"] * 9 + ["tiny clinic"] + ["=abroad"] * 30
    found = []
    for i, site in enumerate(sites):
        label = int(i % 2 and site != "c")
        clinical = {
            "age": 104.75 if i == 0 else None if i < 4 else float(rng.normal(60 + 4 * label, 5)),
            "cause": "erdheim-chester" if i == 7 else ["hbv", "=hcv", "alcohol"][i % 3],
            "note": f"seen by dr {i}",
        }
        found.append(
            {
                "patient": f"secret-{i}",
                "fold": "external" if site == "=abroad" else i % 3,
                "label": label,
                "site": site,
                "lesions": 1,
                "volume_ml": float(rng.uniform(2, 90)),
                "diameter_mm": 30.0 if i == 0 else float(rng.uniform(10, 60)),
                "true_risk": None,
                "clinical": clinical,
            }
        )
    return found


def entry(name, people, strength, records=({}, {}, {}), **row):
    """Each fold has its own offset, so that pooling the folds would give another AUC."""
    rng = np.random.default_rng(list(name.encode()))
    offsets = {0: -1.5, 1: 0, 2: 1.5, "external": 0}
    scores = {p["patient"]: expit(strength * (p["label"] - 0.5) + rng.normal() + offsets[p["fold"]]) for p in people}
    row = {
        **dict.fromkeys(("reason", "adapted", "segmentation", "registration", "citation")),
        **{"name": name, "title": name, "status": "ok", "budget": "paper", "reduced": False, "resumed": False},
        **{"images": [], "flags": {}, "counts": {}, "settings": {}, "pretrained": {}, "refined_lesions": 0},
        **{"backend": "local", "device": "cpu", "processor": "A CPU", "threads": "1", "code": "abc"},
        **{"prepare_seconds_per_patient": 0.5, "train_seconds_per_fold": 2.0, "predict_seconds_per_patient": 0.25},
        **{"peak_memory_mb": 100, "versions": {"numpy": "2.0.1"}, **row},
    }
    row |= {"definition": "", "job_seconds": [], "image": None}
    return {
        "row": row,
        "probabilities": {who: round(float(p), 2) for who, p in scores.items()},
        "fold_records": records,
    }


def unscored(name, status, reason):
    row = {"name": name, "title": name, "status": status, "reason": reason, "budget": "paper", "definition": ""}
    return {"row": row, "probabilities": {}}


def write_run(path, people, entries, synthetic=True):
    cohort = {"fingerprint": "f", "benchmark": "made-up", "outcome": f"MVI {HOSTILE}", "synthetic": synthetic}
    cohort |= {"seed": 0, "accepted": [], "pinned_folds": False, "feature_sets": [], "spellings": {}}
    cohort = CohortRecord(**cohort, exclusions={"no label": 3}, patients=people)
    records = [(read_entry_record({"format": 1, **entry}, cohort), {}) for entry in entries]
    with (folder := RunFolder(path)).lock():
        return folder.add(cohort, records, lambda row: False, path.parent)


def drawn(run):
    assert files.of_run(run, {}, True, run.path / "log.txt"), (run.path / "log.txt").read_text()
    return run.path
