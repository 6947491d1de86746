"""Radiomics of one region on one image."""

import json
from functools import cache
from typing import Any

from harness.errors import InputError
from harness.execution.steps import Work
from harness.files import write_text
from harness.imaging.radiomics import Extraction, StandardExtractor, extract_exactly, make_extractor
from harness.imaging.regions import region_mask
from harness.imaging.staged import load_image, load_lesion


def run(work: Work) -> dict[str, Any]:
    spec, files = work.spec, work.files
    extractor = _extractor(json.dumps(spec["params"]), spec["modality"], spec["standard_spacing_mm"])
    image, tumour = load_image(files["image"], files["grid"]), load_lesion(files["mask"], files["grid"])
    try:
        if isinstance(extractor, StandardExtractor):
            found = extractor.extract(image, tumour, spec["region"])
        else:
            found = Extraction(extract_exactly(extractor, image, region_mask(tumour, spec["region"])))
    except InputError as error:
        return {"problem": str(error)}
    write_text(work.out / "features.json", json.dumps(found.features))
    return {"refined": found.refined}


@cache
def _extractor(params: str, modality: str, standard_spacing_mm: float | None) -> Any:
    """Kept between tasks, since PyRadiomics is slow to validate its parameters."""
    if standard_spacing_mm is None:
        return make_extractor(json.loads(params))
    return StandardExtractor(json.loads(params), modality, standard_spacing_mm)
