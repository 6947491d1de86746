"""The committed bundles keep giving the answers they gave when they were made."""

import json
from pathlib import Path

import pytest

from harness.bundles.saved_model import SavedModel
from harness.cohort.phantom import patients, render
from harness.commands.predict import predict
from harness.entries import BUILT_IN
from tests.helpers import read_rows, request, write_benchmark

ANSWERS = json.loads(Path(__file__).with_name("answers.json").read_text())
NOT_SHIPPED = ["mvi_mind", "slice_resnet", "lasso_logistic", "combined_logistic", "habitat_radiomics", "dinov2_probe"]
INVENTED = {
    "gender": ("male", "female"),
    "age_at_diagnosis": (48, 71),
    "child_pugh_classification": ("A", "B"),
    "history_hepato_carcinoma_risk_factors": ("Hepatitis B", "None"),
    "alpha_fetoprotien_at_procurement": (5200, 3),
    "platelet_count_preresection": (140, ""),
    "serum_albumin_preresection": (3.4, 4.4),
    "bilirubin_total": (1.1, 0.5),
    "creatinine_level_preresection": (0.9, 1.0),
}


def write_new_patients(folder):
    rows = []
    for index in range(2):
        patient = patients.draw_patient(7, index)
        render.write_scans(patient, folder / str(index))
        files = {name: f"{index}/{name}.nii.gz" for name in ("mask", *patients.IMAGES)}
        rows.append({"id": index, **patients.table_row(patient), **files, **{k: v[index] for k, v in INVENTED.items()}})
    clinical = ["age", "sex", "afp", "albumin", "hepatitis_b", *INVENTED]
    keys = f'synthetic = true\nmask = "mask"\nreference = "ct_arterial"\nclinical = {clinical}'
    return write_benchmark(
        folder, rows, keys, "[images]\n" + "\n".join(f'{name} = "{name}"' for name in patients.IMAGES)
    )


def answers(name, benchmark):
    predict(request(benchmark, f"zoo/{name}"), Path("out.csv"))
    return [float(row["probability"]) for row in read_rows("out.csv")]


@pytest.fixture(scope="module")
def new_patients(tmp_path_factory):
    return write_new_patients(tmp_path_factory.mktemp("new"))


@pytest.mark.parametrize("name", ANSWERS)
def test_a_shipped_bundle_gives_its_stored_answers(name, new_patients, monkeypatch):
    monkeypatch.setenv("MVI_ZOO_CACHE", str(new_patients.parent))
    assert answers(name, new_patients) == pytest.approx(ANSWERS[name], abs=2e-3)


def test_the_one_real_bundle_knows_its_training_ranges():
    ranges = SavedModel.open("clinical_logistic").config.inputs.column_ranges
    assert 100 < ranges["age_at_diagnosis"].possible[1] < 200


def test_every_entry_ships_small_weights_or_the_command_that_builds_them():
    for name in ANSWERS:
        assert sum(path.stat().st_size for path in (BUILT_IN / name / "weights").iterdir()) < 5e6
        assert SavedModel.open(name).config.training.synthetic == (name != "clinical_logistic")
    for name in NOT_SHIPPED:
        assert f"python -m harness train {name}" in (BUILT_IN / name / "weights" / "BUILD.md").read_text()
    assert len({*ANSWERS, *NOT_SHIPPED}) == 15
