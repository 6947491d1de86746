"""Radiomics features of a region, by PyRadiomics' names and parameter files."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import numpy as np
import SimpleITK as sitk

from harness.contract.manifest import RadiomicsEngine, Region
from harness.errors import InputError
from harness.imaging.geometry import box_around, grow, placed
from harness.imaging.radiomics_engine import reference, thin_volumes
from harness.imaging.radiomics_engine.limits import TooManyLevels
from harness.imaging.radiomics_engine.normalising import normalised
from harness.imaging.radiomics_engine.parameters import ExtractionSettings, Parameters
from harness.imaging.regions import region_mask
from harness.problems import Problem

UNMEASURABLE_REGION = "region cannot be measured"
EMPTY_REGION = "empty region"
BLANK_AROUND_LESION = "blank image around the lesion"

# The project's standard settings.
NORMALISATION_MARGIN_MM = 10.0
NORMALISATION_SCALE = 100.0
BIN_WIDTH = {"ct": 25, "mr": 10, "pet": 10}
PAD_DISTANCE_VOXELS = 10
MAX_REFINEMENTS = 3
"""How many times the spacing may be halved for a region that is too small to measure."""

_SETTINGS_NOT_LISTED_AS_OTHER = (
    "resampledPixelSpacing",
    "interpolator",
    "binWidth",
    "binCount",
    "normalizeScale",
    "additionalInfo",
)
"""`describe` gives these under keys of their own, except for the last, which changes no feature."""


@dataclass(frozen=True)
class Extraction:
    """The features of one region of one image, by PyRadiomics' names."""

    features: dict[str, float]
    refined: bool = False
    """The region was too small for the standard spacing, and was measured on a finer grid."""


@dataclass(frozen=True)
class Extractor:
    """A parameter file, and the engine that follows it. `make_extractor` makes one."""

    parameters: Parameters
    engine: RadiomicsEngine

    def execute(self, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
        """Gives the engine's features as they are. `extract_exactly` also pads thin volumes, and checks the result."""
        if self.engine == "pyradiomics":
            return reference.measure(self.parameters, image, mask)
        from harness.imaging.radiomics_engine.measure import measure  # numba is slow to import.

        return measure(self.parameters, image, mask)

    def with_settings(self, **changes: Any) -> Self:
        """Gives a copy with other general settings."""
        return replace(self, parameters=self.parameters.with_settings(**changes))


class _ExtractionInput(NamedTuple):
    """An image and its mask, with their extractor. Padding or refining the volumes changes its settings too."""

    extractor: Extractor
    image: sitk.Image
    mask: sitk.Image

    def execute(self) -> dict[str, float]:
        return self.extractor.execute(self.image, self.mask)


def make_extractor(params: Mapping[str, Any], engine: RadiomicsEngine = "mvi-zoo") -> Extractor:
    """Makes an extractor from the content of a parameter file. Bad parameters raise `InputError`.

    If the file has a setting that only PyRadiomics knows, PyRadiomics computes all of its features.
    """
    parameters = Parameters.read(params)
    if engine == "mvi-zoo" and not parameters.needing_pyradiomics():
        return Extractor(parameters, engine)
    reference.check_installed(parameters)
    return Extractor(parameters, "pyradiomics")


def extract_exactly(extractor: Extractor, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """Gives PyRadiomics' values, sorted by name, and also the LoG features that it drops from thin volumes."""
    parameters = extractor.parameters
    inputs = _ExtractionInput(extractor, image, mask)
    try:
        if safe_sizes := thin_volumes.sizes_for_safe_spline(image, mask, parameters.setting):
            inputs = _padded(inputs, safe_sizes)
        features = inputs.execute()
        missing_sigmas = thin_volumes.missing_sigmas(parameters, features)
        if missing_sigmas:
            features = _log_features_of_padded_volume(inputs) | features
            missing_sigmas = thin_volumes.missing_sigmas(parameters, features)
    except ValueError as error:
        raise InputError(Problem(UNMEASURABLE_REGION, f"the region cannot be measured: {error}")) from error
    if missing_sigmas:
        message = f"the region is too thin for LoG features at sigma {missing_sigmas}; raise padDistance"
        raise InputError(Problem(UNMEASURABLE_REGION, message))
    if extractor.engine == "pyradiomics":
        reference.check_complete(parameters, features)
    return {name: features[name] for name in sorted(features)}


class StandardExtractor:
    """Measures with an entry's parameters. Settings that they leave out get the project's values for the modality."""

    def __init__(
        self, params: Mapping[str, Any], modality: str, spacing_mm: float, engine: RadiomicsEngine = "mvi-zoo"
    ) -> None:
        stated_settings = Parameters.parse(params).setting.stated
        standard_settings = {
            "resampledPixelSpacing": [spacing_mm] * 3,
            "binWidth": BIN_WIDTH[modality],
            "padDistance": PAD_DISTANCE_VOXELS,
            "normalizeScale": NORMALISATION_SCALE,
        }
        self.extractor = make_extractor({**params, "setting": standard_settings | stated_settings}, engine)
        self.normalises = modality != "ct" and "normalize" not in stated_settings
        """Whether `normalise_around` is applied to each image before it is measured."""

    def extract(self, image: sitk.Image, tumour: sitk.Image, region: Region) -> Extraction:
        """Gives the features of one region. `tumour` is a 0/1 mask on the image's grid."""
        # The image is converted to floats, since PyRadiomics rounds a resampled image to its stored type.
        image = _at_origin(sitk.Cast(image, sitk.sitkFloat32))
        tumour = _at_origin(tumour)
        if self.normalises:
            image = normalise_around(image, tumour)
        mask = region_mask(tumour, region)
        if not sitk.GetArrayViewFromImage(mask).any():
            message = f"the {region} region is empty: the image ends where the lesion does"
            raise InputError(Problem(EMPTY_REGION, message))

        # A region that is too small to measure is tried again on finer grids. The last try passes its error on.
        inputs = _ExtractionInput(self.extractor, image, mask)
        for refinement in range(MAX_REFINEMENTS):
            try:
                return Extraction(_standard_features(inputs), refined=refinement > 0)
            except InputError as error:
                if isinstance(error.__cause__, TooManyLevels):  # A finer grid would not help.
                    raise
                inputs = _refined(inputs)
        return Extraction(_standard_features(inputs), refined=True)


def describe(extractor: Extractor, normalised_around: bool) -> dict[str, Any]:
    """Says how an extractor measures, for a report. `normalised_around` is whether `normalise_around` ran before it.

    The key `other` has the settings that have no key of their own and differ from PyRadiomics' defaults.
    """
    parameters = extractor.parameters
    settings = parameters.setting
    defaults = dict(ExtractionSettings())
    other_settings = {
        name: value
        for name, value in settings.stated.items()
        if name not in _SETTINGS_NOT_LISTED_AS_OTHER and value != defaults[name]
    }
    is_scaled = normalised_around or settings.normalize
    return {
        "engine": extractor.engine,
        "spacing_mm": settings.resampledPixelSpacing if settings.resamples else None,
        "interpolator": str(settings.interpolator).removeprefix("sitk"),
        "z_score_mm": NORMALISATION_MARGIN_MM if normalised_around else None,
        "scale": settings.normalizeScale if is_scaled else None,
        "bin_width": settings.binWidth,
        "bin_count": settings.binCount,
        "filters": parameters.stated_by_image_type,
        "classes": list(parameters.featureClass),
        "other": other_settings,
    }


def normalise_around(image: sitk.Image, tumour: sitk.Image) -> sitk.Image:
    """Gives 100 times the z-scores, by the mean and the deviation of the tumour and the 10 mm around it.

    PyRadiomics' own normalisation uses the whole volume, and so changes with the field of view.
    """
    is_near_tumour = sitk.GetArrayFromImage(grow(tumour, NORMALISATION_MARGIN_MM)) > 0
    values = sitk.GetArrayViewFromImage(image)[is_near_tumour].astype(np.float64)
    deviation = values.std()
    if deviation == 0:
        raise InputError(Problem(BLANK_AROUND_LESION, "the image is blank around the lesion"))
    return sitk.ShiftScale(image, -values.mean(), NORMALISATION_SCALE / deviation)


def _at_origin(volume: sitk.Image) -> sitk.Image:
    """Gives a copy that lies at the origin and is not rotated.

    No feature depends on the position, yet rounding in a header's position decides ties in resampling.
    """
    spacing = np.array(volume.GetSpacing(), dtype=np.float32).tolist()  # NIfTI's precision
    no_rotation = np.eye(3).ravel().tolist()
    return placed(sitk.Image(volume), (0, 0, 0), spacing, no_rotation)


def _standard_features(inputs: _ExtractionInput) -> dict[str, float]:
    """Like `extract_exactly`, but a volume of two slices always gets a third before a B-spline resamples it.

    `extract_exactly` pads only where the spline would read outside the image. Stored bundles depend on the extra
    padding, so the two functions must stay different.
    """
    if sizes := thin_volumes.sizes_with_third_slice(inputs.image, inputs.extractor.parameters.setting):
        inputs = _padded(inputs, sizes)
    return extract_exactly(inputs.extractor, inputs.image, inputs.mask)


def _refined(inputs: _ExtractionInput) -> _ExtractionInput:
    """Halves the spacing that the region is resampled to.

    The voxels of the image and the mask are halved too, since an axis of one voxel is never resampled.
    """
    extractor = inputs.extractor
    settings = extractor.parameters.setting
    if spacing := settings.resampledPixelSpacing:
        halved_spacing = [step / 2 for step in spacing]
        extractor = extractor.with_settings(resampledPixelSpacing=halved_spacing, padDistance=2 * settings.padDistance)
    box = box_around(inputs.mask, NORMALISATION_MARGIN_MM)
    factors = [2, 2, 2]
    finer_image = sitk.Expand(inputs.image[box], factors)
    finer_mask = sitk.Expand(inputs.mask[box], factors, sitk.sitkNearestNeighbor)
    return _ExtractionInput(extractor, finer_image, finer_mask)


def _log_features_of_padded_volume(inputs: _ExtractionInput) -> dict[str, float]:
    """Measures only the Laplacian of Gaussian (LoG), in a volume that is padded enough for every sigma."""
    parameters = inputs.extractor.parameters
    log_parameters = parameters.model_copy(update={"imageType": {"LoG": parameters.imageType["LoG"]}})
    log_inputs = inputs._replace(extractor=replace(inputs.extractor, parameters=log_parameters))
    return _padded(log_inputs, thin_volumes.sizes_for_log(inputs.image, parameters)).execute()


def _padded(inputs: _ExtractionInput, sizes: thin_volumes.PaddedSizes) -> _ExtractionInput:
    """Pads the image and the mask to at least these sizes."""
    extractor, image, mask = inputs
    settings = extractor.parameters.setting
    if settings.normalize:  # This is done now, before the padding can change the mean and the deviation.
        image = normalised(image, settings)
        extractor = extractor.with_settings(normalize=False)
    image, mask = thin_volumes.pad(image, mask, sizes)
    return _ExtractionInput(extractor, image, mask)
