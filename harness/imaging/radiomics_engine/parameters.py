"""The content of a PyRadiomics parameter file. docs/radiomics.md says which settings need PyRadiomics itself."""

from collections.abc import Collection, Iterator, Mapping
from typing import Annotated, Any, Literal, Self

import pywt
from pydantic import BeforeValidator, ConfigDict, Field, ValidatorFunctionWrapHandler, WrapValidator, field_validator

from harness.config import Strict, did_you_mean, validated
from harness.errors import InputError
from harness.imaging.radiomics_engine import names
from harness.imaging.radiomics_engine.limits import MAX_BINS

SOURCE = "the radiomics parameters"
# Without shape2D, which needs a mask of one slice.
CLASSES = ("shape", "firstorder", "glcm", "gldm", "glrlm", "glszm", "ngtdm")
OWN_IMAGE_TYPES = ("Original", "LoG", "Wavelet", "Square", "SquareRoot", "Logarithm", "Exponential", "Gradient")
IMAGE_TYPES = (*OWN_IMAGE_TYPES, "LBP2D", "LBP3D")
INTERPOLATORS = (
    *("sitkNearestNeighbor", "sitkLinear", "sitkBSpline", "sitkGaussian", "sitkLabelGaussian"),
    *(f"sitk{window}WindowedSinc" for window in ("Hamming", "Cosine", "Welch", "Lanczos", "Blackman")),
)


def _as_written(value: Any, check: ValidatorFunctionWrapHandler) -> Any:
    check(value)
    return value


Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
Count = Annotated[int, Field(gt=0)]
Whole = Annotated[int, Field(ge=0)]
PositiveStep = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Sigma = Annotated[Positive, WrapValidator(_as_written)]  # It is part of the features' names.
MayBeEmpty = BeforeValidator(lambda table: {} if table is None else table)


class _Table(Strict):
    model_config = ConfigDict(strict=True)


class ExtractionSettings(_Table):
    """The table `setting`, or an image type's own. The names and defaults are those of PyRadiomics."""

    minimumROIDimensions: Annotated[int, Field(ge=1, le=3)] = 2
    minimumROISize: Count | None = None
    geometryTolerance: Positive | None = None
    correctMask: bool = False
    additionalInfo: bool = False
    label: Count = 1
    label_channel: Whole = 0
    normalize: bool = False
    normalizeScale: Positive = 1
    removeOutliers: Positive | None = None
    resampledPixelSpacing: Annotated[list[PositiveStep], Field(min_length=3, max_length=3)] | None = None
    interpolator: str | int | None = "sitkBSpline"
    padDistance: Whole = 5
    preCrop: bool = False
    resegmentRange: Annotated[list[float], Field(min_length=1, max_length=2)] | None = None
    resegmentMode: Literal["absolute", "relative", "sigma"] = "absolute"
    resegmentShape: bool = False
    binWidth: Positive | None = 25.0
    binCount: Annotated[int, Field(gt=0, le=MAX_BINS)] | None = None
    force2D: bool = False
    force2Ddimension: Annotated[int, Field(ge=0, le=2)] = 0
    distances: Annotated[list[Count], Field(min_length=1)] = [1]
    voxelArrayShift: int = 0
    symmetricalGLCM: bool = True
    weightingNorm: Literal["euclidean", "manhattan", "infinity", "no_weighting"] | None = None
    gldm_a: Whole = 0
    sigma: list[Sigma] = []
    wavelet: str = "coif1"
    start_level: Whole = 0
    level: Count = 1
    gradientUseSpacing: bool = True
    lbp2DRadius: Positive = 1
    lbp2DSamples: Count = 8
    lbp2DMethod: Literal["default", "ror", "uniform", "var"] = "uniform"
    lbp3DLevels: Count = 2
    lbp3DIcosphereRadius: Positive = 1
    lbp3DIcosphereSubdivision: Whole = 1

    @property
    def stated(self) -> dict[str, Any]:
        """Those that were set, without `label`: the mask that is measured is always 0 and 1."""
        return {name: value for name, value in self if name in self.model_fields_set and name != "label"}

    @property
    def resamples(self) -> bool:
        """Whether resampling is turned on."""
        return self.interpolator is not None and self.resampledPixelSpacing is not None

    @property
    def flat_axis(self) -> int | None:
        """With `force2D`, the axis of (z, y, x) along which voxels are no neighbours."""
        return self.force2Ddimension if self.force2D else None

    @field_validator("interpolator")
    @classmethod
    def _known_interpolator(cls, name: str | int | None) -> str | int | None:
        if name not in (None, *INTERPOLATORS, *range(1, 11)):
            raise ValueError(_unknown("interpolator", str(name), INTERPOLATORS))
        return name

    @field_validator("wavelet")
    @classmethod
    def _known_wavelet(cls, name: str) -> str:
        if name not in (known := pywt.wavelist(kind="discrete")):
            raise ValueError(_unknown("wavelet", name, known))
        return name

    @field_validator("distances")
    @classmethod
    def _each_once(cls, distances: list[int]) -> list[int]:
        if len(set(distances)) < len(distances):
            raise ValueError("a distance is listed twice")
        return distances


class _VoxelSettings(_Table):
    """For maps of features, which are not made here. A file may have them, and they change nothing."""

    kernelRadius: Count = 1
    maskedKernel: bool = True
    initValue: float | str = 0.0
    voxelBatch: Count | None = None


class Parameters(_Table):
    """A whole parameter file."""

    setting: Annotated[ExtractionSettings, MayBeEmpty] = ExtractionSettings()
    imageType: Annotated[dict[str, Annotated[ExtractionSettings, MayBeEmpty]], MayBeEmpty] = {}
    featureClass: Annotated[dict[str, list[str] | None], MayBeEmpty] = {}
    voxelSetting: Annotated[_VoxelSettings, MayBeEmpty] = _VoxelSettings()

    @classmethod
    def parse(cls, content: Mapping[str, Any]) -> Self:
        """Checks each key by itself, for a file that will get more settings."""
        return validated(dict(content), cls, SOURCE)

    @classmethod
    def read(cls, content: Mapping[str, Any]) -> Self:
        """Raises `InputError` with all that is wrong."""
        read = cls.parse(content)
        usual = {"imageType": {"Original": ExtractionSettings()}, "featureClass": dict.fromkeys(CLASSES)}
        read = read.model_copy(update={key: table for key, table in usual.items() if not getattr(read, key)})
        if problems := [f"{SOURCE}: {problem}" for problem in read._problems()]:
            raise InputError(problems)
        return read

    def settings_of(self, image_type: str) -> ExtractionSettings:
        """The general settings, with the image type's own in their place."""
        return self.setting.model_copy(update=self.imageType[image_type].stated)

    def with_settings(self, **changes: Any) -> Self:
        """A copy with other general settings."""
        return self.model_copy(update={"setting": self.setting.model_copy(update=changes)})

    @property
    def measured_types(self) -> list[str]:
        """The image types that give features: none, if only shapes are asked for."""
        return list(self.imageType) if self.featureClass.keys() - names.SHAPES else []

    def needing_pyradiomics(self) -> list[str]:
        """The image types and settings in the file that only PyRadiomics itself computes."""
        found = [kind for kind in self.imageType if kind not in OWN_IMAGE_TYPES]
        for settings in map(self.settings_of, self.imageType):
            found += ["weightingNorm"] * (settings.weightingNorm is not None)
            found += ["symmetricalGLCM: false"] * (not settings.symmetricalGLCM)
        return list(dict.fromkeys(found))

    def _problems(self) -> Iterator[str]:
        yield from (_unknown("image type", kind, IMAGE_TYPES) for kind in self.imageType if kind not in IMAGE_TYPES)
        for family, named in self.featureClass.items():
            if family not in names.FEATURES:
                yield _unknown("feature class", family, names.FEATURES)
            else:
                known = names.FEATURES[family] + names.RETIRED.get(family, ())
                yield from (_unknown(f"{family} feature", name, known) for name in named or () if name not in known)
        if "LoG" in self.measured_types and not self.settings_of("LoG").sigma:
            yield "there would be no LoG features, since LoG needs `sigma`"
        if "shape2D" in self.featureClass and not self.setting.force2D:
            yield "there would be no shape2D features, since shape2D needs `force2D: true`"
        if self.setting.preCrop and not self.setting.resamples:  # PyRadiomics ignores it where it resamples.
            yield "without resampling, preCrop changes the values of filtered features; remove it"
        if any(not (settings.binWidth or settings.binCount) for settings in map(self.settings_of, self.measured_types)):
            yield "binWidth is empty; give it a value, or set binCount"


def _unknown(what: str, name: str, choices: Collection[str]) -> str:
    return f"unknown {what} {name!r}{did_you_mean(name, choices)}"
