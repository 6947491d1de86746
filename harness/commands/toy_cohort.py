"""The small synthetic cohort on which `verify` tries an entry. Its labels are shuffled, so nothing predicts them."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np

from harness.cohort.benchmark import Benchmark
from harness.entries import Entry
from harness.execution.step import Values
from harness.execution.workspace import Workspace
from harness.files import csv_text, write_file
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.staging import StagedCohort
from harness.pipeline.preparing.validation import load_checked_cohort
from harness.steps.synthetic import TOY_PATIENTS, toy_scans

TABLE = "cohort.csv"
CLINICAL_COLUMNS = ["age", "sex", "afp"]


def stage_toy_cohort(entry: Entry, workspace: Workspace) -> StagedCohort:
    """Generates the cohort and reads it into the workspace.

    Each patient has one image, under a name that the entry can use, with a mask and three clinical values.
    """
    scans = workspace.task(toy_scans, Values())
    workspace.require("Generating a synthetic cohort", [scans])
    write_file(scans.folder / TABLE, csv_text(["patient", "label", "scan", "mask", *CLINICAL_COLUMNS], _table_rows()))
    benchmark = Benchmark.model_validate(
        {
            "name": "verify",
            "synthetic": True,
            "table": TABLE,
            "patient": "patient",
            "label": {"column": "label"},
            "images": {_image_name(entry): "scan"},
            "mask": "mask",
            "clinical": CLINICAL_COLUMNS,
            "folds": 2,
        }
    )
    return load_checked_cohort(BenchmarkFile(Path(), benchmark, scans.folder), workspace, "cross-validate")


def _table_rows() -> Iterator[list[object]]:
    rng = np.random.default_rng(0)
    labels = rng.permutation(TOY_PATIENTS) % 2
    for patient, label in enumerate(labels):
        age = rng.integers(40, 80)
        sex = rng.choice(["f", "m"])
        afp = rng.lognormal(3, 2)
        yield [patient, label, f"scan-{patient}.mha", f"mask-{patient}.mha", age, sex, afp]


def _image_name(entry: Entry) -> str:
    """The first image that the entry asks for or, if it takes any, one for which it has radiomics settings."""
    if wanted_images := entry.manifest("verify").images:
        return wanted_images[0]
    modalities = list(entry.radiomics_params)
    return "ct_arterial" if "ct" in modalities else modalities[0]
