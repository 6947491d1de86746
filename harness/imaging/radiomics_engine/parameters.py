"""The content of a PyRadiomics parameter file. docs/radiomics.md says which settings need PyRadiomics itself."""

# The fields have the names that PyRadiomics gives to the file's keys.
# ruff: noqa: N815

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import pywt
from pydantic import BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator, field_validator

from harness.config import Strict, did_you_mean, validated
from harness.errors import InputError
from harness.imaging.radiomics_engine import names
from harness.imaging.radiomics_engine.limits import MAX_BINS
from harness.problems import Problem

UNKNOWN_RADIOMICS_NAME = "unknown name in the radiomics parameters"
MISSING_RADIOMICS_SETTING = "missing radiomics setting"
UNSUPPORTED_RADIOMICS_SETTING = "unsupported radiomics setting"

CLASSES = ("shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")
"""The feature classes that are computed if a file names none. shape2D is left out: it needs a mask of one slice."""
_BUILT_IN_IMAGE_TYPES = ("Original", "LoG", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
"""The image types that this engine computes without PyRadiomics."""
_IMAGE_TYPES = (*_BUILT_IN_IMAGE_TYPES, "LBP2D", "LBP3D")
_INTERPOLATOR_NAMES = (
    "sitkNearestNeighbor",
    "sitkLinear",
    "sitkBSpline",
    "sitkGaussian",
    "sitkLabelGaussian",
    "sitkHammingWindowedSinc",
    "sitkCosineWindowedSinc",
    "sitkWelchWindowedSinc",
    "sitkLanczosWindowedSinc",
    "sitkBlackmanWindowedSinc",
)
_INTERPOLATOR_NUMBERS = range(1, 11)
"""A file may give SimpleITK's number for an interpolator in place of its name."""
_SOURCE = "the radiomics parameters"
"""Each message about the file begins with these words."""


def _check_without_converting(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    check(value)
    return value


def _none_as_empty_table(table: Any) -> Any:
    return {} if table is None else table


_PositiveFloat = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_NonNegativeFloat = Annotated[float, Field(ge=0, allow_inf_nan=False)]
_PositiveInt = Annotated[int, Field(gt=0)]
_NonNegativeInt = Annotated[int, Field(ge=0)]
_Sigma = Annotated[_PositiveFloat, WrapValidator(_check_without_converting)]
"""A sigma is part of the features' names, so 1 must not become 1.0."""
_MAY_BE_EMPTY = BeforeValidator(_none_as_empty_table)
"""Accepts None as an empty table, since YAML reads a key with nothing under it as None."""


class _ParameterTable(Strict):
    """A table of the file. A value of the wrong type, such as "no" for false, is refused and not converted."""

    model_config = ConfigDict(strict=True)


class ExtractionSettings(_ParameterTable):
    """The table `setting`, or an image type's own table. The names and defaults are those of PyRadiomics."""

    minimumROIDimensions: Annotated[int, Field(ge=1, le=3)] = 2
    minimumROISize: _PositiveInt | None = None
    geometryTolerance: _PositiveFloat | None = None
    correctMask: bool = False
    additionalInfo: bool = False
    label: _PositiveInt = 1
    label_channel: _NonNegativeInt = 0
    normalize: bool = False
    normalizeScale: _PositiveFloat = 1
    removeOutliers: _PositiveFloat | None = None
    resampledPixelSpacing: Annotated[list[_NonNegativeFloat], Field(min_length=3, max_length=3)] | None = None
    interpolator: str | int | None = "sitkBSpline"
    padDistance: _NonNegativeInt = 5
    preCrop: bool = False
    resegmentRange: Annotated[list[float], Field(min_length=1, max_length=2)] | None = None
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    binWidth: _PositiveFloat | None = 25.0
    binCount: Annotated[int, Field(gt=0, le=MAX_BINS)] | None = None
    force2D: bool = False
    force2Ddimension: Annotated[int, Field(ge=0, le=2)] = 0
    distances: Annotated[list[_PositiveInt], Field(min_length=1)] = [1]
    voxelArrayShift: int = 0
    symmetricalGLCM: bool = True
    weightingNorm: Literal["euclidean", "manhattan", "infinity", "no_weighting"] | None = None
    gldm_a: _NonNegativeInt = 0
    sigma: list[_Sigma] = []
    wavelet: str = "coif1"
    start_level: _NonNegativeInt = 0
    level: _PositiveInt = 1
    gradientUseSpacing: bool = True
    lbp2DRadius: _PositiveFloat = 1
    lbp2DSamples: _PositiveInt = 8
    lbp2DMethod: Literal["default", "ror", "uniform", "var"] = "uniform"
    lbp3DLevels: _PositiveInt = 2
    lbp3DIcosphereRadius: _PositiveFloat = 1
    lbp3DIcosphereSubdivision: _NonNegativeInt = 1

    @property
    def stated(self) -> dict[str, Any]:
        """The settings that the file states, without `label`: the mask that is measured is always 0 and 1."""
        return {name: value for name, value in self if name in self.model_fields_set and name != "label"}

    @property
    def resamples(self) -> bool:
        """Whether resampling is turned on."""
        return self.interpolator is not None and self.resampledPixelSpacing is not None

    @property
    def flat_axis(self) -> int | None:
        """With `force2D`, the axis of (z, y, x) along which voxels are not neighbours."""
        return self.force2Ddimension if self.force2D else None

    @field_validator("interpolator")
    @classmethod
    def _check_interpolator(cls, interpolator: str | int | None) -> str | int | None:
        if interpolator not in (None, *_INTERPOLATOR_NAMES, *_INTERPOLATOR_NUMBERS):
            raise ValueError(_describe_unknown("interpolator", str(interpolator), _INTERPOLATOR_NAMES))
        return interpolator

    @field_validator("wavelet")
    @classmethod
    def _check_wavelet(cls, wavelet: str) -> str:
        known_wavelets = pywt.wavelist(kind="discrete")
        if wavelet not in known_wavelets:
            raise ValueError(_describe_unknown("wavelet", wavelet, known_wavelets))
        return wavelet

    @field_validator("distances")
    @classmethod
    def _check_distances_differ(cls, distances: list[int]) -> list[int]:
        if len(set(distances)) < len(distances):
            raise ValueError("a distance is listed twice")
        return distances


class _VoxelSettings(_ParameterTable):
    """The settings for maps of features, which are not made here. A file may have them, and they change nothing."""

    kernelRadius: _PositiveInt = 1
    maskedKernel: bool = True
    initValue: float | str = 0.0
    voxelBatch: _PositiveInt | None = None


class Parameters(_ParameterTable):
    """A whole parameter file."""

    setting: Annotated[ExtractionSettings, _MAY_BE_EMPTY] = ExtractionSettings()
    imageType: Annotated[dict[str, Annotated[ExtractionSettings, _MAY_BE_EMPTY]], _MAY_BE_EMPTY] = {}
    featureClass: Annotated[dict[str, list[str] | None], _MAY_BE_EMPTY] = {}
    voxelSetting: Annotated[_VoxelSettings, _MAY_BE_EMPTY] = _VoxelSettings()

    @classmethod
    def parse(cls, content: Mapping[str, Any]) -> Self:
        """Checks each key by itself, but not how they fit together. Use it if settings will still be added."""
        return validated(dict(content), cls, _SOURCE)

    @classmethod
    def read(cls, content: Mapping[str, Any]) -> Self:
        """Checks a whole file, and fills its empty tables as PyRadiomics does. An `InputError` has all its problems."""
        parameters = cls.parse(content)
        if not parameters.imageType:
            parameters = parameters.model_copy(update={"imageType": {"Original": ExtractionSettings()}})
        if not parameters.featureClass:
            parameters = parameters.model_copy(update={"featureClass": dict.fromkeys(CLASSES)})
        if problems := [*parameters._problems_with_names(), *parameters._problems_with_settings()]:
            raise InputError(problems)
        return parameters

    def settings_of(self, image_type: str) -> ExtractionSettings:
        """Gives the general settings, overridden by those that the image type states."""
        return self.setting.model_copy(update=self.imageType[image_type].stated)

    def with_settings(self, **changes: Any) -> Self:
        """Gives a copy with other general settings."""
        return self.model_copy(update={"setting": self.setting.model_copy(update=changes)})

    @property
    def measured_types(self) -> list[str]:
        """The image types that give features: none, if only shapes are asked for."""
        has_only_shapes = self.featureClass.keys() <= names.SHAPE_CLASSES
        return [] if has_only_shapes else list(self.imageType)

    @property
    def stated_by_image_type(self) -> dict[str, dict[str, Any]]:
        """Each image type, with the settings that its own table states."""
        return {image_type: settings.stated for image_type, settings in self.imageType.items()}

    def needing_pyradiomics(self) -> list[str]:
        """Names the image types and settings in the file that only PyRadiomics itself computes."""
        reasons = [image_type for image_type in self.imageType if image_type not in _BUILT_IN_IMAGE_TYPES]
        for image_type in self.imageType:
            settings = self.settings_of(image_type)
            if settings.weightingNorm is not None:
                reasons.append("weightingNorm")
            if not settings.symmetricalGLCM:
                reasons.append("symmetricalGLCM: false")
        return list(dict.fromkeys(reasons))

    def _problems_with_names(self) -> Iterator[Problem]:
        for image_type in self.imageType:
            if image_type not in _IMAGE_TYPES:
                yield _unknown_name("image type", image_type, _IMAGE_TYPES)
        for feature_class, listed_names in self.featureClass.items():
            if feature_class not in names.FEATURES:
                yield _unknown_name("feature class", feature_class, names.FEATURES)
                continue
            known_names = names.FEATURES[feature_class] + names.RETIRED.get(feature_class, ())
            for name in listed_names or ():
                if name not in known_names:
                    yield _unknown_name(f"{feature_class} feature", name, known_names)

    def _problems_with_settings(self) -> Iterator[Problem]:
        if "LoG" in self.measured_types and not self.settings_of("LoG").sigma:
            yield _problem(MISSING_RADIOMICS_SETTING, "there would be no LoG features, since LoG needs `sigma`")
        if "shape2D" in self.featureClass and not self.setting.force2D:
            yield _problem(
                MISSING_RADIOMICS_SETTING, "there would be no shape2D features, since shape2D needs `force2D: true`"
            )
        if self.setting.preCrop and not self.setting.resamples:  # PyRadiomics ignores it where it resamples.
            yield _problem(
                UNSUPPORTED_RADIOMICS_SETTING,
                "without resampling, preCrop changes the values of filtered features; remove it",
            )
        measured_settings = [self.settings_of(image_type) for image_type in self.measured_types]
        if not all(settings.binWidth or settings.binCount for settings in measured_settings):
            yield _problem(MISSING_RADIOMICS_SETTING, "binWidth is empty; give it a value, or set binCount")


def _problem(kind: str, message: str) -> Problem:
    return Problem(kind, f"{_SOURCE}: {message}")


def _unknown_name(noun: str, name: str, choices: Collection[str]) -> Problem:
    return _problem(UNKNOWN_RADIOMICS_NAME, _describe_unknown(noun, name, choices))


def _describe_unknown(noun: str, name: str, choices: Collection[str]) -> str:
    return f"unknown {noun} {name!r}{did_you_mean(name, choices)}"
