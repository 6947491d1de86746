"""Computes all features of one region. Importing this loads the compiled code, or compiles it the first time."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from functools import cache
from itertools import compress
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from harness.imaging.radiomics_engine import firstorder, glcm, gldm, glrlm, glszm, masks, names, ngtdm, shape
from harness.imaging.radiomics_engine.binning import BinnedRegion
from harness.imaging.radiomics_engine.boxes import VoxelBox, in_whole_volume
from harness.imaging.radiomics_engine.filters import RegionFilters
from harness.imaging.radiomics_engine.lattice import Lattice
from harness.imaging.radiomics_engine.links import find_links
from harness.imaging.radiomics_engine.normalising import normalised
from harness.imaging.radiomics_engine.parameters import ExtractionSettings, Parameters
from harness.imaging.radiomics_engine.resampling import resample

_RequestedFeatures = Mapping[str, frozenset[str]]
"""The names of the features that are asked for, by their class."""


class _MeasuredRegion(NamedTuple):
    """The voxels that are measured, in an image that is already normalised and resampled."""

    image: sitk.Image
    box: VoxelBox
    inside: np.ndarray
    """Which voxels of the box have their values measured."""
    inside_shape: np.ndarray
    """Which voxels of the box make up the shape. It differs from `inside` only with `resegmentRange`."""

    @property
    def spacing(self) -> np.ndarray:
        """In (z, y, x) order."""
        return np.array(self.image.GetSpacing()[::-1])


def measure(parameters: Parameters, image: sitk.Image, mask: sitk.Image) -> dict[str, float]:
    """Gives what PyRadiomics' `execute` gives for a volume of finite voxels.

    A region that cannot be measured raises `ValueError`.
    """
    region = _prepare_region(image, mask, parameters.setting)
    requested = {
        feature_class: names.requested_features(feature_class, listed_names)
        for feature_class, listed_names in parameters.featureClass.items()
    }
    return _shape_features(region, requested, parameters.setting) | _value_features(region, requested, parameters)


def _prepare_region(image: sitk.Image, mask: sitk.Image, settings: ExtractionSettings) -> _MeasuredRegion:
    """Normalises, resamples and resegments, as far as the settings ask for it, and checks the region's size."""
    mask, box = masks.binarise(mask)
    if settings.normalize:
        image = normalised(image, settings)
    if settings.resamples:
        image, mask = resample(image, mask, box, settings)
        mask, box = masks.binarise(mask)
    aligned_mask = masks.on_grid_of(image, mask, settings)
    if aligned_mask is not mask:
        mask, box = masks.binarise(aligned_mask)

    inside = sitk.GetArrayViewFromImage(mask)[box] > 0
    masks.check_size(inside, settings)
    if not settings.resegmentRange:
        return _MeasuredRegion(image, box, inside, inside_shape=inside)

    kept, kept_box = masks.resegment(sitk.GetArrayViewFromImage(image)[box], inside, settings)
    masks.check_size(kept[kept_box], settings)
    # Even where the shape is not resegmented, PyRadiomics cuts it to the box of what is kept.
    inside_shape = kept if settings.resegmentShape else inside
    return _MeasuredRegion(image, in_whole_volume(kept_box, box), kept[kept_box], inside_shape[kept_box])


def _shape_features(
    region: _MeasuredRegion, requested: _RequestedFeatures, settings: ExtractionSettings
) -> dict[str, float]:
    features = {}
    for feature_class in requested.keys() & names.SHAPE_CLASSES:
        if feature_class == "shape":
            values = shape.of_volume(region.inside_shape, region.spacing)
        else:
            values = shape.of_slice(region.inside_shape, region.spacing, settings.force2Ddimension)
        for name in requested[feature_class]:
            features[f"original_{feature_class}_{name}"] = float(values[name])
    return features


def _value_features(region: _MeasuredRegion, requested: _RequestedFeatures, parameters: Parameters) -> dict[str, float]:
    """Gives the first-order and texture features of the image, and of each filtered image."""

    @cache
    def lattice_for(distances: tuple[int, ...], flat_axis: int | None) -> Lattice:
        return Lattice(region.inside, distances, flat_axis)

    filters = RegionFilters(region.image, region.box, region.inside)
    voxel_volume = region.spacing.prod()
    features: dict[str, float] = {}
    for image_type in parameters.measured_types:
        settings = parameters.settings_of(image_type)
        lattice = lattice_for(tuple(settings.distances), settings.flat_axis)
        for image_name, voxel_values in filters.apply(image_type, settings):
            binned = BinnedRegion(voxel_values, lattice, settings)
            for feature_class, values in _compute_classes(binned, requested, voxel_volume):
                full_names, is_requested = _full_names(image_name, feature_class, requested[feature_class])
                features.update(zip(full_names, compress(values, is_requested), strict=True))
    return features


def _compute_classes(
    region: BinnedRegion, classes: Collection[str], voxel_volume: float
) -> Iterator[tuple[str, Iterable[float]]]:
    """Yields each of these classes with the values of all its features, in the order of `names.FEATURES`."""
    if "firstorder" in classes:
        yield "firstorder", firstorder.features(region, voxel_volume)
    if "glcm" in classes:
        yield "glcm", glcm.features(region).tolist()
    if "gldm" in classes:
        yield "gldm", gldm.features(region).tolist()
    if "ngtdm" in classes:
        yield "ngtdm", ngtdm.features(region)
    if "glrlm" in classes or "glszm" in classes:
        links = find_links(region)
        if "glrlm" in classes:
            yield "glrlm", glrlm.features(region, links).tolist()
        if "glszm" in classes:
            yield "glszm", glszm.features(region, links).tolist()


@cache
def _full_names(image_name: str, feature_class: str, requested_names: frozenset[str]) -> tuple[list[str], list[bool]]:
    """Gives the requested features' full names, and says for each feature of the class whether it is requested."""
    all_names = names.FEATURES[feature_class]
    full_names = [f"{image_name}_{feature_class}_{name}" for name in all_names if name in requested_names]
    is_requested = [name in requested_names for name in all_names]
    return full_names, is_requested
