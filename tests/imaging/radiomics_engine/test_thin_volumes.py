"""Volumes of two slices are padded only as far as ITK's B-spline needs it."""

import pytest
import SimpleITK as sitk

from harness.imaging.radiomics import StandardExtractor, extract_exactly, make_extractor
from tests.imaging.lesions import assert_equal, needs_pyradiomics, scan

ENGINES = pytest.mark.parametrize("engine", ["mvi-zoo", pytest.param("pyradiomics", marks=needs_pyradiomics)])


def two_slices():
    return scan(0, shape=(2, 24, 25), spacing=(0.8, 0.8, 2.5), dtype="float32")


def extractor_for(engine="mvi-zoo", **setting):
    return make_extractor({"imageType": {"Original": {}, "Wavelet": {}}, "setting": setting}, engine)


@ENGINES
@pytest.mark.parametrize(
    "setting",
    [
        {"resampledPixelSpacing": [1, 1, 0], "interpolator": "sitkLinear"},
        {"resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkNearestNeighbor"},
        {"resampledPixelSpacing": [1, 1, 1], "interpolator": None},
        {"resampledPixelSpacing": [0.8, 0.8, 2.5]},
        {"resampledPixelSpacing": [1, 1, 4]},
    ],
    ids=["linear", "nearest", "no interpolator", "same spacing", "spline between the slices"],
)
def test_nothing_is_padded_where_no_spline_reads_outside(setting, engine):
    expected = extractor_for(engine, **setting).execute(*two_slices())
    assert len(expected) == 851
    assert_equal(extract_exactly(extractor_for(**setting), *two_slices()), expected)


@ENGINES
def test_a_spline_within_the_slices_gives_the_values_of_the_two_slices(engine):
    """The reference is resampled one slice at a time, since PyRadiomics itself may meet NaN outside the image."""
    image, mask = two_slices()
    origin = image.TransformContinuousIndexToPhysicalPoint((0.125, 0.125, 0))

    def resampled(source, interpolator):
        planes = [
            sitk.Resample(source[:, :, z], (20, 20), sitk.Transform(2, sitk.sitkIdentity), interpolator, origin[:2])
            for z in range(2)
        ]
        return sitk.JoinSeries(planes, origin[2], 2.5)

    expected = extractor_for().execute(resampled(image, sitk.sitkBSpline), resampled(mask, sitk.sitkNearestNeighbor))
    extractor = extractor_for(engine, resampledPixelSpacing=[1, 1, 0], padDistance=20)
    assert_equal(extract_exactly(extractor, image, mask), expected)


def test_the_standard_settings_give_a_lesion_on_one_of_two_slices_the_values_that_bundles_were_trained_on():
    image, mask = two_slices()
    mask[:, :, 1] = 0
    extractor = StandardExtractor({"imageType": {"Wavelet": {}}}, "ct", 1.0)
    padded_image = sitk.ZeroFluxNeumannPad(image, [0, 0, 0], [0, 0, 1])
    padded_mask = sitk.ConstantPad(mask, [0, 0, 0], [0, 0, 1])
    assert extractor.extract(image, mask, "tumour") == extractor.extract(padded_image, padded_mask, "tumour")


def test_an_entry_with_another_interpolator_gets_the_values_of_the_two_slices():
    setting = {"resampledPixelSpacing": [1, 1, 0], "interpolator": "sitkLinear", "padDistance": 10}
    extractor = StandardExtractor({"imageType": {"Original": {}, "Wavelet": {}}, "setting": setting}, "ct", 1.0)
    image, mask = two_slices()
    for volume in (image, mask):  # As the standard settings place it.
        volume.SetOrigin((0, 0, 0))
        volume.SetSpacing((0.75, 0.75, 2.5))
    assert_equal(extractor.extract(image, mask, "tumour").features, extractor_for(**setting).execute(image, mask))
