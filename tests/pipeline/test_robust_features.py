"""Second masks and ComBat, from the benchmark file to the entry."""

from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

import harness
from harness.commands.predict import predict
from harness.contract.storage import load_values
from harness.files import read_json
from harness.imaging.perturbation import perturbed
from harness.pipeline.preparing.second_masks import LITTLE_OVERLAP, SAME_MASK
from harness.report.document.sections import robustness
from harness.results.folder import StoredRun
from harness.stats.agreement import icc
from harness.steps.harmoniser import UNKNOWN_SITE
from tests.cohort.support import raised_problems
from tests.helpers import (
    MEAN_DIFFERENCE,
    image_cohort,
    image_rows,
    lesion,
    read_rows,
    request,
    train,
    write_benchmark,
    write_entry,
)
from tests.pipeline.support import kinds_and_rows

SIZE = "ct_arterial_tumour_original_shape_VoxelVolume"
NOTES_THE_ICC = f"""
from zoo.common.tabular import stable
def fit(train, context):
    context.record("icc", train.icc.get("{SIZE}"))
    context.record("kept", len(stable(list(train.samples), train, 0.75, context)[0]))
    return {{}}
def predictor(weights, context):
    return lambda sample: 0.5
"""


def test_an_entry_gets_the_icc_of_its_training_patients_alone():
    rows = image_rows("data", 14)
    volumes = {}
    for index, row in enumerate(rows):
        masks = sitk.ReadImage(f"data/{row['mask']}"), lesion(0, 7 + 4 * row["mvi"] + index % 3)[1]
        row["second"] = f"second-{index}.nrrd" if index < 12 else ""
        if row["second"]:
            sitk.WriteImage(masks[1], f"data/{row['second']}")
            volumes[row["id"]] = [float(sitk.GetArrayFromImage(mask).sum()) for mask in masks]
    entry = write_entry("notes", NOTES_THE_ICC, 'needs = ["radiomics"]\n[radiomics]\nparams = "own.yaml"')
    Path("notes/own.yaml").write_text("setting: {resampledPixelSpacing: null}")
    harness.run(
        entry, benchmark=image_cohort("data", rows, 'second_mask = "second"\naccept = ["same mask: *"]'), out="run"
    )
    run = StoredRun.read(Path("run"))
    for fold, record in enumerate(run.entries["notes"].fold_records):
        training = [volumes[p.patient] for p in run.cohort.patients if p.fold != fold and p.patient in volumes]
        assert record["icc"] == pytest.approx(icc(*np.transpose(training)))
        assert 0 < record["kept"] == 107 - record["features_unstable"] < 107
    text, _, _, table = robustness.agreement_blocks(run)
    dice = np.median([2 * min(pair) / sum(pair) for pair in volumes.values()])
    assert f"A second reader outlined 12 patients. The median Dice coefficient was {dice:.2f}" in text
    assert {row[0]: row[1] for row in table.rows}[SIZE] == pytest.approx(icc(*np.transpose([*volumes.values()])))


def test_a_second_mask_that_is_a_copy_or_lies_elsewhere_stops_the_run():
    rows = [row | {"second": ""} for row in image_rows("data")]
    sitk.WriteImage(lesion(0, 3)[1], "data/tiny.nrrd")
    rows[0]["second"] = rows[0]["mask"]
    rows[1]["second"] = "tiny.nrrd"
    problems = raised_problems(
        harness.run, "tumour_size", benchmark=image_cohort("data", rows, 'second_mask = "second"')
    )
    assert kinds_and_rows(problems) == [(SAME_MASK.name, 2), (LITTLE_OVERLAP.name, 3)]


def test_perturbed_masks_are_called_that_and_stay_near_the_first():
    harness.run(write_entry("mean"), benchmark=image_cohort("data", keys="perturb_masks = true"), out="run")
    run = StoredRun.read(Path("run"))
    assert next(robustness.agreement_blocks(run)).startswith("Perturbed masks, not a second reader")
    assert all(0.4 < patient.dice < 1 for patient in run.cohort.patients)
    speck = lesion(0, 0.1)[1]
    assert all(sitk.GetArrayFromImage(perturbed(speck, seed)).any() for seed in range(10))


SAVES_THE_ICC = f"""
def fit(train, context):
    return {{"icc": train.icc.get("{SIZE}")}}
def predictor(weights, context):
    return lambda sample: 0.5
"""


def test_a_model_that_is_trained_for_a_bundle_gets_the_icc_too():
    entry = write_entry("icc", SAVES_THE_ICC, 'needs = ["radiomics"]')
    train(entry, image_cohort("data", keys="perturb_masks = true"), "bundle")
    assert 0 < load_values(Path("bundle/weights.safetensors"))["icc"] < 1


def noise_of_two_sites(number=200):
    """Site B has mostly positive patients, and all its features are shifted. Nothing else tells the label."""
    rng = np.random.default_rng(0)
    rows = [
        {"id": f"p{i:03d}", "site": "Hospital " + "AB"[i % 2], "mvi": int(i % 2 == (i % 10 > 1))} for i in range(number)
    ]
    return [row | {f"f_{k}": rng.normal(2 * (i % 2), 1 + i % 2) for k in range(20)} for i, row in enumerate(rows)]


def test_noise_stays_at_chance_where_the_site_predicts_the_label_and_a_new_site_is_flagged():
    entry = write_entry("mean", MEAN_DIFFERENCE, 'needs = ["radiomics"]')
    keys = 'features = ["f_*"]\nsite = "site"\nfolds = 2'
    rows = noise_of_two_sites()
    (plain,) = harness.run(entry, benchmark=write_benchmark("data", rows, keys), out="run")["entries"]
    benchmark = write_benchmark("data", rows, f'{keys}\nharmonise = "combat"')
    (harmonised,) = harness.run(entry, benchmark=benchmark, out="run")["entries"]
    assert plain["ci_low"] > 0.65 and harmonised["ci_low"] < 0.5 < harmonised["ci_high"]
    assert (plain["harmonised"], harmonised["harmonised"]) == (False, True)
    before, after = next(robustness.site_effect_blocks(StoredRun.read(Path("run")))).rows
    assert min(before[-3:-1]) > 0.95 and max(after[-3:-1]) < 0.7

    train(entry, benchmark, "bundle")
    assert b"ospital" not in b"".join(path.read_bytes() for path in Path("bundle").iterdir())
    assert read_json(Path("bundle/config.json"))["inputs"]["harmonised"]
    new = [rows[1] | {"id": name, "site": site} for name, site in (("b", "hospital b"), ("c", "Hospital C"))]
    predict(
        request(write_benchmark("new", new, f'{keys}\naccept = ["copied patient: *"]'), entry=entry), Path("out.csv")
    )
    known, unknown = read_rows("out.csv")
    assert (UNKNOWN_SITE in known["note"], UNKNOWN_SITE in unknown["note"]) == (False, True)
    assert known["probability"] != unknown["probability"]


def test_combat_is_not_claimed_for_one_site():
    rows = [row | {"site": "a"} for row in noise_of_two_sites()]
    benchmark = write_benchmark("data", rows, 'features = ["f_*"]\nsite = "site"\nfolds = 2\nharmonise = "combat"')
    results = harness.run(write_entry("mean", MEAN_DIFFERENCE, 'needs = ["radiomics"]'), benchmark=benchmark, repeats=1)
    assert not results["entries"][0]["harmonised"] and "one site" in [doubt["kind"] for doubt in results["doubts"]]
