"""`features` turns files to LPS and says so. With `--as-stored`, it gives PyRadiomics' values on the files."""

from itertools import permutations, product
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk

from harness.commands.features import write_features
from harness.imaging import affines
from harness.imaging.cached_volumes import grid_of
from harness.imaging.formats.straighten import in_stored_orientation, straightened
from harness.imaging.geometry import index_to_physical
from harness.pipeline.preparing.benchmark_file import BenchmarkFile
from harness.pipeline.preparing.orientation import NOT_MEASURABLE_AS_STORED
from tests.helpers import LOCAL, cli, read_rows, refused, write_benchmark
from tests.imaging.lesions import assert_equal, needs_pyradiomics, scan

PARAMS = """
imageType: {Original: {}, Wavelet: {}}
setting: {resampledPixelSpacing: [2, 2, 2], binWidth: 25}
"""


def cohort_of(files):
    Path("params.yaml").write_text(PARAMS)
    rows = [{"id": name, "image": image, "mask": mask} for name, (image, mask) in files.items()]
    return write_benchmark(".", rows, 'mask = "mask"', '[images]\nmr_t1 = "image"')


def save(name, image, mask, ending="nii.gz"):
    paths = f"{name}.{ending}", f"{name}-mask.{ending}"
    sitk.WriteImage(image, paths[0])
    sitk.WriteImage(mask, paths[1])
    return paths


def written_features():
    return {
        row["patient"]: {name.removeprefix("mr_t1_tumour_"): float(row[name]) for name in list(row)[2:]}
        for row in read_rows("features.csv")
    }


def by_pyradiomics(image_path, mask_path):
    from radiomics.featureextractor import RadiomicsFeatureExtractor

    found = RadiomicsFeatureExtractor("params.yaml").execute(str(image_path), str(mask_path))
    return {name: float(np.real(value)) for name, value in found.items() if not name.startswith("diagnostics")}


def test_each_of_the_48_orientations_is_turned_back_exactly():
    image, _ = scan(0, shape=(4, 5, 6), spacing=(0.7, 0.9, 2.5))
    image.SetDirection(sitk.Euler3DTransform((0, 0, 0), 0.2, -0.1, 0.4).GetMatrix())
    turned = 0
    for order, flips in product(permutations(range(3)), product([False, True], repeat=3)):
        stored = sitk.Flip(sitk.PermuteAxes(image, order), flips)
        in_lps = straightened(stored, None, is_mask=False)
        restored = in_stored_orientation(in_lps, index_to_physical(stored))
        assert np.array_equal(sitk.GetArrayViewFromImage(restored), sitk.GetArrayViewFromImage(stored))
        assert grid_of(restored) == grid_of(stored)
        turned += affines.axes_differ(index_to_physical(in_lps), index_to_physical(stored))
    assert turned == 47


@needs_pyradiomics
def test_as_stored_gives_pyradiomics_values_on_the_files_themselves():
    def oriented(seed, image_letters, mask_letters):
        image, mask = scan(seed)
        return sitk.DICOMOrient(image, image_letters), sitk.DICOMOrient(mask, mask_letters)

    image, mask = oriented(3, "RAS", "LPI")
    files = {
        "plain": save("plain", *oriented(0, "LPS", "LPS")),
        "flipped": save("flipped", *oriented(1, "LAS", "LAS")),
        "permuted": save("permuted", *oriented(2, "AIL", "AIL"), ending="nrrd"),
        "cropped": save("cropped", image, mask[3:, 2:-1, 1:]),
    }
    benchmark = BenchmarkFile.open(cohort_of(files))
    table = write_features(benchmark, Path("features.csv"), LOCAL, Path("params.yaml"), as_stored=True)
    assert table.orientations == (8, 6)
    as_stored = written_features()
    for name, paths in files.items():
        assert_equal(as_stored[name], by_pyradiomics(*paths))

    table = write_features(benchmark, Path("features.csv"), LOCAL, Path("params.yaml"))
    assert table.orientations == (8, 6)
    in_lps = written_features()
    assert in_lps["plain"] == as_stored["plain"]
    assert_equal(in_lps["permuted"], by_pyradiomics(*save("upright", *oriented(2, "LPS", "LPS"), ending="nrrd")))


@pytest.mark.thorough
@needs_pyradiomics
def test_the_command_gives_pyradiomics_values_on_its_own_brain(data):
    paths = [data / f"reference/pyradiomics/brain1_{kind}.nrrd" for kind in ("image", "label")]
    benchmark = cohort_of({"brain1": paths})
    done = cli("features", "--benchmark", benchmark, "--params", "params.yaml", "--out", "features.csv", "--as-stored")
    assert "Not stored in LPS orientation: 2 of 2 files" in done.stdout, done.stderr
    assert_equal(written_features()["brain1"], by_pyradiomics(*paths))


@pytest.mark.thorough
def test_tilted_slices_cannot_be_measured_as_stored():
    image, mask = scan(0)
    for tilted in (image, mask):
        tilted.SetDirection((1, 0, 0, 0, 1, np.sin(0.2), 0, 0, np.cos(0.2)))
    benchmark = BenchmarkFile.open(cohort_of({"tilted": save("tilted", image, mask, ending="mha")}))
    with refused(NOT_MEASURABLE_AS_STORED, match=r"tilted\.mha.*leave out --as-stored", row=2):
        write_features(benchmark, Path("features.csv"), LOCAL, as_stored=True)
