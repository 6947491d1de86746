"""All the features of one region. Importing this loads the compiled code, or compiles it the first time."""

from collections.abc import Iterator, Mapping
from functools import cache
from typing import Any

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine import connected, firstorder, glcm, masks, names, neighbourhood, shape
from harness.imaging.radiomics_engine.binning import Binned
from harness.imaging.radiomics_engine.filters import Filters
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.normalising import normalised
from harness.imaging.radiomics_engine.parameters import ExtractionSettings, Parameters
from harness.imaging.radiomics_engine.resampling import resampled


def measure(parameters: Parameters, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """What PyRadiomics' `execute` gives for a volume of finite voxels. Raises `ValueError` for an unfit region."""
    settings = parameters.setting
    mask, box = masks.binary(mask)
    if settings.normalize:
        image = normalised(image, settings)
    if settings.resamples:
        image, mask = resampled(image, mask, box, settings)
        mask, box = masks.binary(mask)
    if (moved := masks.on_grid_of(image, mask, settings)) is not mask:
        mask, box = masks.binary(moved)

    inside = outline = sitk.GetArrayViewFromImage(mask)[box] > 0
    masks.check_size(inside, settings)
    if settings.resegmentRange:
        kept, part = masks.resegmented(sitk.GetArrayViewFromImage(image)[box], inside, settings)
        # Even where the shape is not resegmented, PyRadiomics cuts it to the box of what is kept.
        inside, outline = kept[part], (kept if settings.resegmentShape else inside)[part]
        box = tuple(slice(a.start + b.start, a.start + b.stop) for a, b in zip(box, part, strict=True))
        masks.check_size(inside, settings)

    wanted = {family: names.chosen(family, named) for family, named in parameters.featureClass.items()}
    spacing = np.array(image.GetSpacing()[::-1])
    found: dict[str, float] = {}
    for family in wanted.keys() & names.SHAPES:
        shapes = _shapes(family, outline, spacing, settings)
        found |= {f"original_{family}_{name}": float(shapes[name]) for name in wanted[family]}

    filters, lattices = Filters(image, box, inside), cache(lambda *neighbours: Lattice(inside, *neighbours))
    for image_type in parameters.measured_types:
        own = parameters.settings_of(image_type)
        lattice = lattices(tuple(own.distances), own.flat_axis)
        for prefix, values in filters.values(image_type, own):
            for family, computed in _classes(Binned(values, lattice, own), wanted, spacing.prod()):
                found.update(zip(_columns(prefix, family, wanted[family]), computed, strict=True))
    found.pop("", None)
    return found


@cache
def _columns(prefix: str, family: str, wanted: frozenset[str]) -> list[str]:
    """The full name of each value that a class computes, or "" for one that was not asked for."""
    return [f"{prefix}_{family}_{name}" if name in wanted else "" for name in names.FEATURES[family]]


def _shapes(family: str, outline: np.ndarray, spacing: np.ndarray, settings: ExtractionSettings) -> dict[str, float]:
    if family == "shape":
        return shape.of_volume(outline, spacing)
    return shape.of_slice(outline, spacing, settings.force2Ddimension)


def _classes(image: Binned, wanted: Mapping[str, Any], voxel_volume: float) -> Iterator[tuple[str, Any]]:
    if "firstorder" in wanted:
        yield "firstorder", firstorder.features(image, voxel_volume)
    if "glcm" in wanted:
        yield "glcm", glcm.features(image).tolist()
    if "gldm" in wanted:
        yield "gldm", neighbourhood.dependence_features(image).tolist()
    if "ngtdm" in wanted:
        yield "ngtdm", neighbourhood.tone_features(image)
    if "glrlm" in wanted or "glszm" in wanted:
        linked = connected.links(image)
        if "glrlm" in wanted:
            yield "glrlm", connected.run_features(image, linked).tolist()
        if "glszm" in wanted:
            yield "glszm", connected.zone_features(image, linked).tolist()
