"""Radiomics of one region on one image."""

import json
from functools import cache
from typing import Any

from harness.contract.manifest import RadiomicsEngine, Region
from harness.errors import InputError
from harness.execution.step import Needs, Values, Work
from harness.files import write_file
from harness.steps.align import Outline, Placed

FEATURES = "features.json"


class Measurement(Values):
    image: Placed
    lesion: Outline
    region: Region
    modality: str
    params: dict[str, Any]
    standard_spacing_mm: float | None
    """Without it, `params` are followed exactly as PyRadiomics would."""
    engine: RadiomicsEngine = "mvi-zoo"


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
    image, tumour = given.image.load(as_stored=True), given.lesion.load()
    if given.standard_spacing_mm is None:
        found = Extraction(extract_exactly(extractor, image, region_mask(tumour, given.region)))
    else:
        found = extractor.extract(image, tumour, given.region)
    write_file(work.out / FEATURES, json.dumps(found.features))
    is_standard = given.standard_spacing_mm is not None
    settings = describe(extractor.extractor if is_standard else extractor, is_standard and extractor.normalises)
    return Extracted(refined=found.refined, settings=settings | {"features": len(found.features)})


@cache
def _extractor(params: str, modality: str, standard_spacing_mm: float | None, engine: RadiomicsEngine) -> Any:
    from harness.imaging.radiomics import StandardExtractor, make_extractor

    try:
        if standard_spacing_mm is None:
            return make_extractor(json.loads(params), engine)
        return StandardExtractor(json.loads(params), modality, standard_spacing_mm, engine)
    except InputError as error:  # The parameters are at fault, and not this lesion.
        raise ValueError(error) from None
