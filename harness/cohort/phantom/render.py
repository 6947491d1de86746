"""Scans a phantom patient: each site's grids, motion between images, noise, and the NIfTI files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.cohort.phantom.anatomy import SCENE_GRID, paint_scene
from harness.cohort.phantom.fields import Float64Array, PhantomGrid, random_directions
from harness.cohort.phantom.lesion import LesionShape, lesion_of
from harness.cohort.phantom.patients import IMAGES, REFERENCE, LatentPatient, Stream

LOWEST_HU = -1024
ADC_NOISE_FACTOR = 5
"""How much noisier an ADC map is than the other MR images."""
BIAS_FIELD_SCALE_MM = 70
"""The distance from the centre at which the random terms of the bias field have their stated size."""


@dataclass(frozen=True)
class Scanner:
    """How one site acquires and stores its images."""

    grid: PhantomGrid
    coarse_grids: dict[str, PhantomGrid]
    """By image name, for the images that are not on `grid`."""
    ct_noise: float
    """A standard deviation in HU."""
    mr_noise: float
    """A standard deviation before `mr_scale` is applied. Unenhanced liver has the signal 300."""
    mr_scale: float
    """The factor on the MR intensities, whose units are arbitrary. ADC maps are not scaled."""
    orientation: str

    def grid_for(self, image_name: str) -> PhantomGrid:
        return self.coarse_grids.get(image_name, self.grid)


SCANNERS = {
    "A": Scanner(
        grid=PhantomGrid(size=(96, 96, 40), spacing=(1.5, 1.5, 3.0)),
        coarse_grids={
            "mr_t2": PhantomGrid(size=(72, 72, 24), spacing=(2.0, 2.0, 5.0)),
            "mr_adc": PhantomGrid(size=(56, 56, 24), spacing=(2.6, 2.6, 5.0)),
        },
        ct_noise=8,
        mr_noise=12,
        mr_scale=1.0,
        orientation="LPS",
    ),
    "B": Scanner(
        grid=PhantomGrid(size=(86, 86, 34), spacing=(1.7, 1.7, 3.6)),
        coarse_grids={
            "mr_t2": PhantomGrid(size=(66, 66, 21), spacing=(2.2, 2.2, 6.0)),
            "mr_adc": PhantomGrid(size=(49, 49, 21), spacing=(3.0, 3.0, 6.0)),
        },
        ct_noise=12,
        mr_noise=18,
        mr_scale=2.5,
        orientation="RAS",
    ),
}
"""By site."""


def write_scans(patient: LatentPatient, folder: Path) -> None:
    """Writes each of the patient's images, and the mask, into the folder as `<name>.nii.gz`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in render_scans(patient):
        sitk.WriteImage(image, folder / f"{name}.nii.gz", compressionLevel=1)


def render_scans(patient: LatentPatient) -> Iterator[tuple[str, sitk.Image]]:
    """Renders each of `IMAGES` with its name, and then `mask` on the reference's grid."""
    scanner = SCANNERS[patient.site]
    lesion = lesion_of(patient)
    scene = paint_scene(patient, lesion)
    for name, still_image in zip(IMAGES, scene, strict=True):
        grid = scanner.grid_for(name)
        signal = _resample(still_image, grid, true_motion(patient, name).GetInverse())
        voxels = np.rint(_with_scanner_effects(signal, patient, name)).astype(np.int16)
        yield name, sitk.DICOMOrient(_as_image(voxels, grid), scanner.orientation)
    yield "mask", sitk.DICOMOrient(_lesion_mask(lesion, scanner.grid), scanner.orientation)


def true_motion(patient: LatentPatient, name: str) -> sitk.VersorRigid3DTransform:
    """Maps a point of the reference to the same tissue in image `name`: what registration should find."""
    motion = sitk.VersorRigid3DTransform()
    if name == REFERENCE:
        return motion
    random = patient.random(Stream.MOTION, IMAGES.index(name))
    rotation_axis, shift_direction = random_directions(random, 2)
    rotation_degrees = random.uniform(0.5, 2)
    shift_mm = random.uniform(1, 3)
    motion.SetCenter(lesion_of(patient).centre.tolist())
    motion.SetRotation(rotation_axis.tolist(), math.radians(rotation_degrees))
    motion.SetTranslation((shift_mm * shift_direction).tolist())
    return motion


def _lesion_mask(lesion: LesionShape, grid: PhantomGrid) -> sitk.Image:
    voxels = np.zeros(grid.shape, np.uint8)
    box = lesion.box(grid, margin_mm=1)
    voxels[box] = lesion.depth(grid.points(box)) > 0
    return _as_image(voxels, grid)


def _resample(scene_image: Float64Array, grid: PhantomGrid, grid_to_scene: sitk.Transform) -> Float64Array:
    """Interpolates one image of the scene linearly onto a scanner's grid."""
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(1)  # callers run patients in parallel
    resampler.SetSize(grid.size)
    resampler.SetOutputSpacing(grid.spacing)
    resampler.SetOutputOrigin(grid.origin)
    resampler.SetTransform(grid_to_scene)
    resampler.UseNearestNeighborExtrapolatorOn()
    return sitk.GetArrayFromImage(resampler.Execute(_as_image(scene_image, SCENE_GRID)))


def _with_scanner_effects(signal: Float64Array, patient: LatentPatient, name: str) -> Float64Array:
    """Adds noise to the image `name`. An MR image other than ADC also gets a gain and a bias field."""
    scanner = SCANNERS[patient.site]
    random = patient.random(Stream.SCANNER, IMAGES.index(name))
    noise = random.standard_normal(signal.shape, dtype=np.float32).astype(float)
    if name.startswith("ct"):
        return np.maximum(signal + scanner.ct_noise * noise, LOWEST_HU)
    if name == "mr_adc":  # It is a ratio of images: gain and bias cancel, and noise grows.
        return np.abs(signal + ADC_NOISE_FACTOR * scanner.mr_noise * noise)

    # All images of an examination draw the same gain and the same bias field, so that its phases can be compared.
    examination = patient.random(Stream.SCANNER, part=len(IMAGES))
    gain = scanner.mr_scale * examination.lognormal(0, 0.2)
    bias = _bias_field(examination, scanner.grid_for(name))
    return gain * np.abs(signal * bias + scanner.mr_noise * noise)


def _bias_field(random: np.random.Generator, grid: PhantomGrid) -> Float64Array:
    """A coil's uneven sensitivity: a smooth factor near 1, whose logarithm is a random parabola along each axis."""
    factors = []
    for coordinate in grid.points():
        slope = random.normal(0, 0.08)
        curvature = random.normal(0, 0.06)
        log_factor = slope * coordinate / BIAS_FIELD_SCALE_MM + curvature * (coordinate / BIAS_FIELD_SCALE_MM) ** 2
        factors.append(np.exp(log_factor))
    along_x, along_y, along_z = factors
    return along_x * along_y * along_z


def _as_image(voxels: np.ndarray, grid: PhantomGrid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    return image
