"""Radiomics of one region on one image."""

import json
from functools import cache
from typing import TYPE_CHECKING, Any

from harness.contract.manifest import RadiomicsEngine, Region
from harness.errors import InputError
from harness.execution.step import File, Needs, Values, Work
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
    image: StoredVolume
    mask: StoredVolume | None
    """None for a registered image, which the mask's own file does not fit."""


class Measurement(Values):
    image: RegisteredImage
    lesion: LesionMask
    region: Region
    modality: str
    params: dict[str, Any]
    standard_spacing_mm: float | None
    """Without it, `params` are followed exactly as PyRadiomics would."""
    engine: RadiomicsEngine = "mvi-zoo"
    stored: StoredFiles | None = None
    """With it, the region is measured in the orientation of the user's files, and not in LPS."""


class Extracted(Values):
    """It also writes `FEATURES`."""

    refined: bool
    settings: dict[str, Any]
    """Those that a Methods section must state."""


@Needs(isolation=True, checks_input=True, compiled=("harness.imaging.radiomics_engine.measure",))
def extract(given: Measurement, work: Work) -> Extracted:
    from harness.imaging.radiomics import Extraction, describe, extract_exactly
    from harness.imaging.regions import region_mask

    extractor = _extractor(json.dumps(given.params), given.modality, given.standard_spacing_mm, given.engine)
    if given.stored:
        # PyRadiomics lays the new grid along the mask's own file. Other regions need the room of the image's grid.
        is_plain = given.standard_spacing_mm is None and given.region == "tumour"
        image, tumour = _as_stored(given.stored, given.lesion, is_plain and extractor.parameters.setting.resamples)
    else:
        image, tumour = given.image.load(as_stored=True), given.lesion.load()
    if given.standard_spacing_mm is None:
        found = Extraction(extract_exactly(extractor, image, region_mask(tumour, given.region)))
    else:
        found = extractor.extract(image, tumour, given.region)
    write_file(work.out / FEATURES, json.dumps(found.features))
    is_standard = given.standard_spacing_mm is not None
    settings = describe(extractor.extractor if is_standard else extractor, is_standard and extractor.normalises)
    return Extracted(refined=found.refined, settings=settings | {"features": len(found.features)})


def _as_stored(stored: StoredFiles, lesion: LesionMask, on_masks_grid: bool) -> tuple["sitk.Image", "sitk.Image"]:
    from harness.imaging.cached_volumes import grid_of, load_lesion, load_volume
    from harness.imaging.formats.straighten import turned_back

    image = load_volume(stored.image.volume.path)
    if on_masks_grid and stored.mask:
        tumour = turned_back(load_volume(stored.mask.volume.path), stored.mask.affine)
    else:
        tumour = turned_back(load_lesion(lesion.mask.path, grid_of(image)), stored.image.affine)
    return turned_back(image, stored.image.affine), tumour


@cache
def _extractor(params: str, modality: str, standard_spacing_mm: float | None, engine: RadiomicsEngine) -> Any:
    from harness.imaging.radiomics import StandardExtractor, make_extractor

    try:
        if standard_spacing_mm is None:
            return make_extractor(json.loads(params), engine)
        return StandardExtractor(json.loads(params), modality, standard_spacing_mm, engine)
    except InputError as error:  # The parameters are at fault, and not this lesion.
        raise ValueError(error) from None
