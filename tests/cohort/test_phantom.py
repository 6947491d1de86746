import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from scipy.ndimage import distance_transform_edt
from scipy.stats import mannwhitneyu

from harness.cohort.phantom.lesion import lesion_of
from harness.cohort.phantom.patients import IMAGES, REFERENCE, LatentPatient, draw_patient, table_row
from harness.cohort.phantom.render import SCANNERS, true_motion, write_scans

# The same anatomy at both sites; A is smooth with no corona, B is the opposite.
EXAMPLES = {
    "A": replace(draw_patient(1, 0), site="A", diameter=36.0, irregularity=0.0, peritumoral_enhancement=0.0),
    "B": replace(draw_patient(1, 0), site="B", diameter=36.0, irregularity=1.0, peritumoral_enhancement=1.0),
}


@pytest.fixture(scope="module")
def drawn() -> list[LatentPatient]:
    return [draw_patient(1, index) for index in range(10_000)]  # not the seed the weights were solved on


@pytest.fixture(scope="module")
def scans(tmp_path_factory: pytest.TempPathFactory) -> Path:
    root = tmp_path_factory.mktemp("phantom")
    for site, patient in EXAMPLES.items():
        write_scans(patient, root / site)
    return root


def auc(drawn: list[LatentPatient], score: str, label: str) -> float:
    with_score = [patient for patient in drawn if getattr(patient, score) is not None]
    positive = [getattr(patient, score) for patient in with_score if getattr(patient, label)]
    negative = [getattr(patient, score) for patient in with_score if not getattr(patient, label)]
    return mannwhitneyu(positive, negative).statistic / (len(positive) * len(negative))


def read(scans: Path, site: str, name: str) -> sitk.Image:
    return sitk.ReadImage(scans / site / f"{name}.nii.gz")


@cache
def margin_distance(scans: Path, site: str) -> np.ndarray:
    mask = read(scans, site, "mask")
    lesion = sitk.GetArrayFromImage(mask) > 0
    spacing = mask.GetSpacing()[::-1]
    return distance_transform_edt(~lesion, spacing) - distance_transform_edt(lesion, spacing)


def shell_mean(scans: Path, site: str, name: str, inner: float, outer: float) -> float:
    """Mean intensity between two distances from the margin (mm, negative inside), with motion undone."""
    mask = read(scans, site, "mask")
    distance = margin_distance(scans, site)
    aligned = sitk.Resample(read(scans, site, name), mask, true_motion(EXAMPLES[site], name))
    return sitk.GetArrayFromImage(aligned)[(inner < distance) & (distance < outer)].mean()


def test_risk_is_calibrated(drawn):
    assert np.mean([patient.mvi for patient in drawn]) == pytest.approx(0.4, abs=0.02)
    assert auc(drawn, "diameter", "mvi") == pytest.approx(0.70, abs=0.02)
    assert auc(drawn, "true_risk", "mvi") == pytest.approx(0.88, abs=0.015)


@pytest.mark.parametrize("column", ["age", "albumin", "hepatitis_b", "null_label"])
def test_other_columns_say_nothing_about_mvi(drawn, column):
    assert auc(drawn, column, "mvi") == pytest.approx(0.5, abs=0.02)


def test_null_label_is_unrelated(drawn):
    assert np.mean([patient.null_label for patient in drawn]) == pytest.approx(0.4, abs=0.02)
    for score in ("true_risk", "diameter", "irregularity", "peritumoral_enhancement", "afp", "age"):
        assert auc(drawn, score, "null_label") == pytest.approx(0.5, abs=0.02)


def test_table_has_gaps_only_in_the_unrelated_values(drawn):
    rows = [table_row(patient) for patient in drawn[:500]]
    assert {column for row in rows for column, cell in row.items() if not cell} == {"albumin", "hepatitis_b"}
    assert {row["site"] for row in rows} == {"A", "B"}


def test_drawing_patients_needs_no_imaging_library():
    code = "import sys, harness.cohort.phantom.patients; assert not {'SimpleITK', 'scipy'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=Path(__file__).parents[2])


def test_draws_are_repeatable():
    assert draw_patient(0, 7) == draw_patient(0, 7)
    assert len({draw_patient(*key).diameter for key in ((0, 7), (0, 8), (1, 7), (7, 0))}) == 4


def test_files_are_repeatable_and_blind_to_the_labels(scans, tmp_path):
    patient = EXAMPLES["B"]
    write_scans(replace(patient, mvi=not patient.mvi, null_label=not patient.null_label), tmp_path)
    assert {path.name for path in tmp_path.iterdir()} == {f"{name}.nii.gz" for name in (*IMAGES, "mask")}
    for path in tmp_path.iterdir():
        assert path.read_bytes() == (scans / "B" / path.name).read_bytes()


@pytest.mark.parametrize("site", SCANNERS)
def test_mask_has_the_latent_volume_on_the_reference_grid(scans, site):
    mask = read(scans, site, "mask")
    reference = read(scans, site, REFERENCE)
    assert (mask.GetPixelID(), reference.GetPixelID()) == (sitk.sitkUInt8, sitk.sitkInt16)
    assert mask.IsSameImageGeometryAs(reference)
    volume = sitk.GetArrayFromImage(mask).sum() * np.prod(mask.GetSpacing())
    assert volume == pytest.approx(np.pi / 6 * EXAMPLES[site].diameter ** 3, rel=0.03)


def test_irregularity_shows_in_the_mask(scans):
    shape = sitk.LabelShapeStatisticsImageFilter()
    roundness = {}
    for site in SCANNERS:
        shape.Execute(read(scans, site, "mask"))
        roundness[site] = shape.GetRoundness(1)
    assert roundness["B"] < roundness["A"] - 0.08


def test_lesion_looks_like_hcc(scans):
    liver = {name: shell_mean(scans, "A", name, 4, 8) for name in IMAGES}
    core = {name: shell_mean(scans, "A", name, -99, -5) for name in IMAGES}
    assert {name for name in IMAGES if core[name] > liver[name]} == {"ct_arterial", "mr_arterial", "mr_t2"}
    assert liver["ct_portal"] == pytest.approx(112, abs=10)
    for name in ("ct_delayed", "mr_delayed"):
        assert shell_mean(scans, "A", name, -2, 0) > liver[name]  # the capsule


def test_corona_follows_the_latent_value(scans):
    corona = {
        site: shell_mean(scans, site, REFERENCE, 0, 4) - shell_mean(scans, site, REFERENCE, 10, 13) for site in SCANNERS
    }
    assert corona["B"] > corona["A"] + 15


def test_sites_and_sequences_differ(scans):
    at_site_a = read(scans, "A", "mr_t1")
    at_site_b = read(scans, "B", "mr_t1")
    assert at_site_a.GetSpacing() != at_site_b.GetSpacing()
    assert (at_site_a.GetDirection()[0], at_site_b.GetDirection()[0]) == (1, -1)
    assert shell_mean(scans, "B", "mr_t1", 4, 8) > 2 * shell_mean(scans, "A", "mr_t1", 4, 8)
    for name in ("mr_t2", "mr_adc"):
        assert np.all(np.greater(read(scans, "A", name).GetSpacing(), at_site_a.GetSpacing()))


@pytest.mark.parametrize("site", SCANNERS)
def test_true_motion_is_what_the_voxels_show(scans, site):
    reference = read(scans, site, REFERENCE)
    moved = read(scans, site, "ct_portal")
    motion = true_motion(EXAMPLES[site], "ct_portal")
    assert 1 <= np.linalg.norm(motion.GetTranslation()) <= 3
    assert moved.IsSameImageGeometryAs(reference)

    def mismatch(transform: sitk.Transform) -> float:
        difference = sitk.Resample(moved, reference, transform) - reference
        return sitk.GetArrayFromImage(difference)[2:-2, 4:-4, 4:-4].std()

    assert mismatch(motion) < 0.7 * mismatch(sitk.Transform())


def test_lesion_stays_12_mm_inside_every_image(drawn):
    rays = np.random.default_rng(0).standard_normal((3, 2000))
    rays /= np.linalg.norm(rays, axis=0)
    worst = [replace(patient, diameter=60.0, irregularity=1.0) for patient in drawn[:30]]
    for patient in [draw_patient(0, index) for index in range(100)] + worst:
        lesion = lesion_of(patient)
        scanner = SCANNERS[patient.site]
        surface = rays * lesion.radius_towards(*rays)
        for name in IMAGES:
            motion = true_motion(patient, name)
            moved = (np.reshape(motion.GetMatrix(), (3, 3)) @ surface).T + motion.TransformPoint(lesion.centre)
            assert np.all(np.abs(moved).max(axis=0) + 12 <= np.abs(scanner.grid_for(name).origin))
