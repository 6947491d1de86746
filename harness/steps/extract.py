"""Radiomics of one region on one image."""

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from harness.contract.manifest import RadiomicsEngine, Region
from harness.errors import InputError
from harness.execution.step import File, StepContext, StepRequirements, Values
from harness.files import write_file
from harness.steps.align import LesionMask, RegisteredImage

if TYPE_CHECKING:
    import SimpleITK as sitk

FEATURES = "features.json"


class StoredVolume(Values):
    """A staged volume, with the grid that its file had."""

    volume: File
    affine: list[list[float]]


class StoredFiles(Values):
    """What it takes to turn an image and its mask back to the orientation of the user's files."""

    image: StoredVolume
    mask: StoredVolume | None
    """None for a registered image, which the mask's own file does not fit."""


class Measurement(Values):
    """Which region of which image to measure, and how."""

    image: RegisteredImage
    lesion: LesionMask
    region: Region
    modality: str
    params: dict[str, Any]
    """The content of a PyRadiomics parameter file."""
    standard_spacing_mm: float | None
    """The voxel size of the harness's standard extraction. Without it, `params` are followed as PyRadiomics would."""
    engine: RadiomicsEngine = "mvi-zoo"
    stored: StoredFiles | None = None
    """If this is given, the region is measured in the orientation of the user's files, and not in LPS."""


class Extracted(Values):
    """How the features were extracted. The step writes the features themselves as `FEATURES`."""

    refined: bool
    """Whether the region was too small for the standard spacing, and was measured on a finer grid."""
    settings: dict[str, Any]
    """The extraction settings that a paper's Methods section must state."""


@StepRequirements(isolation=True, checks_input=True, compiled=("harness.imaging.radiomics_engine.measure",))
def extract(measurement: Measurement, step_context: StepContext) -> Extracted:
    """Measures the region, by the harness's standard extraction or exactly as the parameters say."""
    from harness.imaging.radiomics import Extraction, describe, extract_exactly
    from harness.imaging.regions import region_mask

    extractor = _extractor(
        json.dumps(measurement.params), measurement.modality, measurement.standard_spacing_mm, measurement.engine
    )
    if measurement.standard_spacing_mm is None:
        # PyRadiomics aligns its resampled grid with that of the mask's own file. A region other than the tumour may
        # reach beyond that file, so it needs the image's grid.
        on_masks_grid = measurement.region == "tumour" and extractor.parameters.setting.resamples
        image, tumour = _load_image_and_tumour(measurement, on_masks_grid=on_masks_grid)
        extraction = Extraction(extract_exactly(extractor, image, region_mask(tumour, measurement.region)))
        settings = describe(extractor, normalised_around=False)
    else:
        image, tumour = _load_image_and_tumour(measurement, on_masks_grid=False)
        extraction = extractor.extract(image, tumour, measurement.region)
        settings = describe(extractor.extractor, normalised_around=extractor.normalises)
    write_file(step_context.out / FEATURES, json.dumps(extraction.features))
    return Extracted(refined=extraction.refined, settings=settings | {"features": len(extraction.features)})


def _load_image_and_tumour(measurement: Measurement, *, on_masks_grid: bool) -> tuple["sitk.Image", "sitk.Image"]:
    """Loads the image and the tumour's mask in LPS or, with `measurement.stored`, in their files' orientation.

    A tumour that is turned back lies on the image's grid or, with `on_masks_grid`, on that of the mask's own file.
    """
    from harness.imaging.cached_volumes import grid_of, load_lesion, load_volume

    stored = measurement.stored
    if stored is None:
        return measurement.image.load(as_stored=True), measurement.lesion.load()

    from harness.imaging.formats.straighten import in_stored_orientation

    image = load_volume(stored.image.volume.path)
    if on_masks_grid and stored.mask:
        tumour = in_stored_orientation(load_volume(stored.mask.volume.path), stored.mask.affine)
    else:
        tumour = in_stored_orientation(load_lesion(measurement.lesion.mask.path, grid_of(image)), stored.image.affine)
    return in_stored_orientation(image, stored.image.affine), tumour


@cache
def _extractor(params_json: str, modality: str, standard_spacing_mm: float | None, engine: RadiomicsEngine) -> Any:
    """Builds an extractor once for all of a job's lesions. The parameters come as text, which can be a cache's key."""
    from harness.imaging.radiomics import StandardExtractor, make_extractor

    params = json.loads(params_json)
    try:
        if standard_spacing_mm is None:
            return make_extractor(params, engine)
        return StandardExtractor(params, modality, standard_spacing_mm, engine)
    except InputError as error:  # An `InputError` would blame this lesion, but the parameters are at fault.
        raise ValueError(error) from None
