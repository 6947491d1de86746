"""Run folders that are made from records, without running any job."""

import numpy as np
from scipy.special import expit

from harness.report import files
from harness.results.folder import RunFolder
from harness.results.records import CohortRecord, read_entry_record

HOSTILE = "<script>alert(1)</script> $\\x$"
CHINESE = "中山医院"
FOLD_OFFSETS = {0: -1.5, 1: 0, 2: 1.5, "external": 0}
"""Each fold's log odds are shifted, so that pooling the folds would give another AUC."""
USUAL_ROW = {
    "status": "ok",
    "reason": None,
    "adapted": None,
    "segmentation": None,
    "registration": None,
    "citation": None,
    "budget": "paper",
    "reduced": False,
    "resumed": False,
    "images": [],
    "flags": {},
    "counts": {},
    "settings": {},
    "pretrained": {},
    "refined_lesions": 0,
    "backend": "local",
    "device": "cpu",
    "processor": "A CPU",
    "threads": "1",
    "code": "abc",
    "prepare_seconds_per_patient": 0.5,
    "train_seconds_per_fold": 2.0,
    "predict_seconds_per_patient": 0.25,
    "peak_memory_mb": 100,
    "versions": {"numpy": "2.0.1"},
    "definition": "",
    "job_seconds": [],
    "image": None,
}


def patients():
    """Gives 160 patients. Site c has no positive one, and one patient has a site or a diagnosis of their own."""
    rng = np.random.default_rng(0)
    sites = [HOSTILE] * 60 + [CHINESE] * 60 + ["c"] * 9 + ["tiny clinic"] + ["=abroad"] * 30
    records = []
    for index, site in enumerate(sites):
        label = 0 if site == "c" else index % 2
        clinical = {
            "age": _age(index, label, rng),
            "cause": "erdheim-chester" if index == 7 else ["hbv", "=hcv", "alcohol"][index % 3],
            "note": f"seen by dr {index}",
        }
        records.append(
            {
                "patient": f"secret-{index}",
                "fold": "external" if site == "=abroad" else index % 3,
                "label": label,
                "site": site,
                "lesions": 1,
                "volume_ml": float(rng.uniform(2, 90)),
                "diameter_mm": 30.0 if index == 0 else float(rng.uniform(10, 60)),
                "true_risk": None,
                "clinical": clinical,
            }
        )
    return records


def _age(index, label, rng):
    """The first patient is so old that their age would point to them, and the next three have no age."""
    if index == 0:
        return 104.75
    if index < 4:
        return None
    return float(rng.normal(60 + 4 * label, 5))


def entry(name, people, strength, records=({}, {}, {}), **row):
    """Makes an entry's record. The higher its `strength`, the higher its AUC. `row` replaces fields of its row."""
    rng = np.random.default_rng(list(name.encode()))
    probabilities = {}
    for person in people:
        log_odds = strength * (person["label"] - 0.5) + rng.normal() + FOLD_OFFSETS[person["fold"]]
        probabilities[person["patient"]] = round(float(expit(log_odds)), 2)
    return {
        "row": {**USUAL_ROW, "name": name, "title": name, **row},
        "probabilities": probabilities,
        "fold_records": records,
    }


def unscored(name, status, reason):
    """Makes the record of an entry that failed or was skipped."""
    row = {"name": name, "title": name, "status": status, "reason": reason, "budget": "paper", "definition": ""}
    return {"row": row, "probabilities": {}}


def write_run(path, people, entries, synthetic=True):
    cohort = CohortRecord(
        fingerprint="f",
        benchmark="made-up",
        outcome=f"MVI {HOSTILE}",
        synthetic=synthetic,
        seed=0,
        accepted=[],
        pinned_folds=False,
        feature_sets=[],
        spellings={},
        exclusions={"no label": 3},
        patients=people,
    )
    records = [(read_entry_record({"format": 1, **entry}, cohort), {}) for entry in entries]
    folder = RunFolder(path)
    with folder.lock():
        return folder.add(cohort, records, lambda row: False, path.parent)


def drawn(run):
    """Draws the run's report, and returns its folder."""
    log = run.path / "log.txt"
    assert files.refresh_run_report(run, {}, True, log), log.read_text()
    return run.path
