"""Radiomics features of a region, by PyRadiomics' names and parameter files."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import SimpleITK as sitk

from harness.contract.manifest import RadiomicsEngine, Region
from harness.errors import InputError
from harness.imaging.geometry import box_around, grow, placed
from harness.imaging.radiomics_engine import masks, names, reference
from harness.imaging.radiomics_engine.limits import TooManyLevels
from harness.imaging.radiomics_engine.normalising import normalised
from harness.imaging.radiomics_engine.parameters import CLASSES as CLASSES
from harness.imaging.radiomics_engine.parameters import ExtractionSettings, Parameters
from harness.imaging.radiomics_engine.resampling import INDEX_NOISE, last_spline_samples, uses_a_spline
from harness.imaging.regions import region_mask

NORMALISATION_MARGIN_MM = 10.0
NORMALISATION_SCALE = 100.0
BIN_WIDTH = {"ct": 25, "mr": 10, "pet": 10}
MAX_REFINEMENTS = 3
# How the features' names start, where that is not the image type in lower case.
PREFIXES = {"LoG": "log-", "Wavelet": "wavelet", "LBP2D": "lbp-2D_", "LBP3D": "lbp-3D-"}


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
        """The engine's own answer. `extract_exactly` also deals with thin volumes, and checks that it is complete."""
        if self.engine == "pyradiomics":
            return reference.measure(self.parameters, image, mask)
        from harness.imaging.radiomics_engine.measure import measure  # numba is slow to import.

        return measure(self.parameters, image, mask)

    def with_settings(self, **changes: Any) -> Self:
        """A copy with other general settings."""
        return replace(self, parameters=self.parameters.with_settings(**changes))


def make_extractor(params: Mapping[str, Any], engine: RadiomicsEngine = "mvi-zoo") -> Extractor:
    """From the content of a parameter file. Bad parameters raise `InputError`.

    If the file has a setting that only PyRadiomics knows, PyRadiomics computes all of its features.
    """
    parameters = Parameters.read(params)
    if engine == "mvi-zoo" and not parameters.needing_pyradiomics():
        return Extractor(parameters, engine)
    reference.check_installed(parameters)
    return Extractor(parameters, "pyradiomics")


def extract_exactly(extractor: Extractor, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """PyRadiomics' values, with the LoG features that it drops from thin volumes."""
    try:
        extractor, image, mask = _safe_for_splines(extractor, image, mask)
        features = extractor.execute(image, mask)
        if missing := _missing_sigmas(extractor.parameters, features):
            features = _log_of_padded(extractor, image, mask) | features
            missing = _missing_sigmas(extractor.parameters, features)
    except ValueError as error:
        raise InputError(f"the region cannot be measured: {error}") from error
    if missing:
        raise InputError(f"the region is too thin for LoG features at sigma {missing}; raise padDistance")
    if extractor.engine == "pyradiomics":
        _check_complete(extractor.parameters, features)
    return {name: features[name] for name in sorted(features)}


class StandardExtractor:
    """The project's settings for one modality, wherever an entry's parameters state none."""

    def __init__(
        self, params: Mapping[str, Any], modality: str, spacing_mm: float, engine: RadiomicsEngine = "mvi-zoo"
    ) -> None:
        stated = Parameters.parse(params).setting.stated
        standard = {
            "resampledPixelSpacing": [spacing_mm] * 3,
            "binWidth": BIN_WIDTH[modality],
            "padDistance": 10,
            "normalizeScale": NORMALISATION_SCALE,
        }
        self.extractor = make_extractor({**params, "setting": standard | stated}, engine)
        self.normalises = modality != "ct" and "normalize" not in stated

    def extract(self, image: sitk.Image, tumour: sitk.Image, region: Region) -> Extraction:
        """The features of one region. `tumour` is a 0/1 mask on the image's grid."""
        # As floats, since PyRadiomics rounds a resampled image to the type it was stored in.
        image, tumour = _unplaced(sitk.Cast(image, sitk.sitkFloat32)), _unplaced(tumour)
        if self.normalises:
            image = normalise_around(image, tumour)
        mask = region_mask(tumour, region)
        if not sitk.GetArrayViewFromImage(mask).any():
            raise InputError(f"the {region} region is empty: the image ends where the lesion does")
        extractor = self.extractor
        for refinement in range(MAX_REFINEMENTS):
            try:
                return Extraction(_standard_features(extractor, image, mask), refined=refinement > 0)
            except InputError as error:
                if isinstance(error.__cause__, TooManyLevels):
                    raise
                extractor, image, mask = _refined(extractor, image, mask)
        return Extraction(_standard_features(extractor, image, mask), refined=True)


def _standard_features(extractor: Extractor, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """Before a B-spline, a volume of two slices gets a third, whatever its lesion. Stored bundles depend on this."""
    if 2 in image.GetSize() and uses_a_spline(extractor.parameters.setting):
        size = [3 if voxels == 2 else voxels for voxels in image.GetSize()]
        extractor, image, mask = _padded(extractor, image, mask, size, size)
    return extract_exactly(extractor, image, mask)


def describe(extractor: Extractor, normalised_around: bool) -> dict[str, Any]:
    """How it measures, for a report. `other` has the settings that are neither named here nor PyRadiomics' default."""
    parameters, settings, usual = extractor.parameters, extractor.parameters.setting, dict(ExtractionSettings())
    named = ("resampledPixelSpacing", "interpolator", "binWidth", "binCount", "normalizeScale", "additionalInfo")
    return {
        "engine": extractor.engine,
        "spacing_mm": settings.resampledPixelSpacing if settings.interpolator is not None else None,
        "interpolator": str(settings.interpolator).removeprefix("sitk"),
        "z_score_mm": NORMALISATION_MARGIN_MM if normalised_around else None,
        "scale": settings.normalizeScale if normalised_around or settings.normalize else None,
        "bin_width": settings.binWidth,
        "bin_count": settings.binCount,
        "filters": {kind: own.stated for kind, own in parameters.imageType.items()},
        "classes": list(parameters.featureClass),
        "other": {key: value for key, value in settings.stated.items() if key not in named and value != usual[key]},
    }


def normalise_around(image: sitk.Image, tumour: sitk.Image) -> sitk.Image:
    """A z-score from the tumour's surroundings. PyRadiomics' own changes with the field of view."""
    near = sitk.GetArrayFromImage(grow(tumour, NORMALISATION_MARGIN_MM)) > 0
    values = sitk.GetArrayViewFromImage(image)[near].astype(np.float64)
    if values.std() == 0:
        raise InputError("the image is blank around the lesion")
    return sitk.ShiftScale(image, -values.mean(), NORMALISATION_SCALE / values.std())


def _unplaced(volume: sitk.Image) -> sitk.Image:
    """No feature depends on position, yet rounding in a header's position decides ties in resampling."""
    spacing = np.array(volume.GetSpacing(), dtype=np.float32).tolist()  # NIfTI's precision
    return placed(sitk.Image(volume), (0, 0, 0), spacing, np.eye(3).ravel().tolist())


def _refined(extractor: Extractor, image: sitk.Image, mask: sitk.Image) -> tuple[Extractor, sitk.Image, sitk.Image]:
    """Halves the spacing. The volumes are split too, since a one-voxel axis is never resampled."""
    settings = extractor.parameters.setting
    if spacing := settings.resampledPixelSpacing:
        halved = [step / 2 for step in spacing]
        extractor = extractor.with_settings(resampledPixelSpacing=halved, padDistance=2 * settings.padDistance)
    box = box_around(mask, NORMALISATION_MARGIN_MM)
    split = [2, 2, 2]
    return extractor, sitk.Expand(image[box], split), sitk.Expand(mask[box], split, sitk.sitkNearestNeighbor)


def _check_complete(parameters: Parameters, features: Collection[str]) -> None:
    """PyRadiomics leaves out what it cannot compute, and only logs that. Here it is an error."""
    made = [name for name in features if name.split("_")[1] not in names.SHAPES]
    missing = sorted(names.SHAPES.intersection(parameters.featureClass) - {name.split("_")[1] for name in features})
    for kind in parameters.measured_types:
        if not any(name.startswith(PREFIXES.get(kind, f"{kind.lower()}_")) for name in made):
            missing.append(kind)
    if missing:
        raise InputError(f"PyRadiomics gave no {' or '.join(missing)} features, which the parameters ask for")


def _missing_sigmas(parameters: Parameters, features: Collection[str]) -> list[float]:
    sigmas = parameters.settings_of("LoG").sigma if "LoG" in parameters.measured_types else []
    made = {name.partition("_")[0] for name in features if name.startswith(PREFIXES["LoG"])}
    return [sigma for sigma in sigmas if names.of_laplacian(sigma) not in made]


def _log_of_padded(extractor: Extractor, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    parameters, spacing = extractor.parameters, np.array(image.GetSpacing())
    step = np.maximum(spacing, parameters.setting.resampledPixelSpacing or spacing)
    needed = np.ceil((max(parameters.settings_of("LoG").sigma) + 4 * step) / spacing).astype(int).tolist()
    only_log = parameters.model_copy(update={"imageType": {"LoG": parameters.imageType["LoG"]}})
    extractor, image, mask = _padded(replace(extractor, parameters=only_log), image, mask, needed, needed)
    return extractor.execute(image, mask)


def _safe_for_splines(
    extractor: Extractor, image: sitk.Image, mask: sitk.Image
) -> tuple[Extractor, sitk.Image, sitk.Image]:
    """From the second voxel of an axis of two onwards, ITK's B-spline reads memory outside the image.

    On that voxel, it multiplies what it finds by zero. A third voxel in the image then only keeps NaN out: the new
    grid follows the mask, so the values stay PyRadiomics'. Beyond that voxel, PyRadiomics gives other values on every
    run, and the mask is padded too.
    """
    is_thin = np.equal(image.GetSize(), 2)
    if not is_thin.any():
        return extractor, image, mask
    last_samples = last_spline_samples(image, *masks.binary(mask), extractor.parameters.setting)
    reaches_second = is_thin & (last_samples > 1 - INDEX_NOISE)
    passes_second = is_thin & (last_samples > 1 + INDEX_NOISE)
    if not reaches_second.any():
        return extractor, image, mask
    return _padded(extractor, image, mask, image.GetSize() + reaches_second, mask.GetSize() + passes_second)


def _padded(
    extractor: Extractor, image: sitk.Image, mask: sitk.Image, image_size: Sequence[int], mask_size: Sequence[int]
) -> tuple[Extractor, sitk.Image, sitk.Image]:
    """To at least these sizes. Padding goes on the far side alone, which leaves the resampling grid where it was."""
    if (settings := extractor.parameters.setting).normalize:  # before the padding can change the statistics
        image, extractor = normalised(image, settings), extractor.with_settings(normalize=False)
    image = sitk.ZeroFluxNeumannPad(image, [0, 0, 0], _missing_voxels(image, image_size))
    mask = sitk.ConstantPad(mask, [0, 0, 0], _missing_voxels(mask, mask_size))
    return extractor, image, mask


def _missing_voxels(volume: sitk.Image, size: Sequence[int]) -> list[int]:
    return np.maximum(np.subtract(size, volume.GetSize()), 0).tolist()
