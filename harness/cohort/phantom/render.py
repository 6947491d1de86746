"""Scan a phantom patient: each site's grids, motion between images, noise, and the NIfTI files."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from harness.cohort.phantom.anatomy import SCENE, paint_scene
from harness.cohort.phantom.fields import Field, PhantomGrid, directions
from harness.cohort.phantom.lesion import lesion_of
from harness.cohort.phantom.patients import IMAGES, REFERENCE, LatentPatient, Stream


@dataclass(frozen=True)
class Scanner:
    grid: PhantomGrid
    coarse: dict[str, PhantomGrid]
    ct_noise: float  # HU
    mr_noise: float  # before scaling; unenhanced liver is 300
    mr_scale: float
    orientation: str


SITES = {
    "A": Scanner(
        grid=PhantomGrid((96, 96, 40), (1.5, 1.5, 3.0)),
        coarse={
            "mr_t2": PhantomGrid((72, 72, 24), (2.0, 2.0, 5.0)),
            "mr_adc": PhantomGrid((56, 56, 24), (2.6, 2.6, 5.0)),
        },
        ct_noise=8,
        mr_noise=12,
        mr_scale=1.0,
        orientation="LPS",
    ),
    "B": Scanner(
        grid=PhantomGrid((86, 86, 34), (1.7, 1.7, 3.6)),
        coarse={
            "mr_t2": PhantomGrid((66, 66, 21), (2.2, 2.2, 6.0)),
            "mr_adc": PhantomGrid((49, 49, 21), (3.0, 3.0, 6.0)),
        },
        ct_noise=12,
        mr_noise=18,
        mr_scale=2.5,
        orientation="RAS",
    ),
}


def write_scans(patient: LatentPatient, folder: Path) -> None:
    """Write `<name>.nii.gz` for each of `scans`."""
    folder.mkdir(parents=True, exist_ok=True)
    for name, image in scans(patient):
        sitk.WriteImage(image, folder / f"{name}.nii.gz", compressionLevel=1)


def scans(patient: LatentPatient) -> Iterator[tuple[str, sitk.Image]]:
    """Each of IMAGES, and `mask` on the reference's grid."""
    site = SITES[patient.site]
    lesion = lesion_of(patient)
    for name, contrast in zip(IMAGES, paint_scene(patient, lesion), strict=True):
        grid = site.coarse.get(name, site.grid)
        signal = _resample(contrast, grid, true_motion(patient, name).GetInverse())
        voxels = np.rint(_acquire(signal, patient, name, grid)).astype(np.int16)
        yield name, sitk.DICOMOrient(_image(voxels, grid), site.orientation)

    mask = np.zeros(site.grid.shape, np.uint8)
    box = lesion.box(site.grid, margin=1)
    mask[box] = lesion.depth(site.grid.points(box)) > 0
    yield "mask", sitk.DICOMOrient(_image(mask, site.grid), site.orientation)


def true_motion(patient: LatentPatient, name: str) -> sitk.VersorRigid3DTransform:
    """Maps a point of the reference to the same tissue in image `name`: what registration should find."""
    motion = sitk.VersorRigid3DTransform()
    if name != REFERENCE:
        random = patient.random(Stream.MOTION, IMAGES.index(name))
        axis, heading = directions(random, 2)
        motion.SetCenter(lesion_of(patient).centre.tolist())
        motion.SetRotation(axis.tolist(), math.radians(random.uniform(0.5, 2)))
        motion.SetTranslation((random.uniform(1, 3) * heading).tolist())
    return motion


def _resample(contrast: Field, grid: PhantomGrid, transform: sitk.Transform) -> Field:
    resampler = sitk.ResampleImageFilter()
    resampler.SetNumberOfThreads(1)  # callers run patients in parallel
    resampler.SetSize(grid.size)
    resampler.SetOutputSpacing(grid.spacing)
    resampler.SetOutputOrigin(grid.origin)
    resampler.SetTransform(transform)
    resampler.UseNearestNeighborExtrapolatorOn()
    return sitk.GetArrayFromImage(resampler.Execute(_image(contrast, SCENE)))


def _acquire(signal: Field, patient: LatentPatient, name: str, grid: PhantomGrid) -> Field:
    site = SITES[patient.site]
    random = patient.random(Stream.SCANNER, IMAGES.index(name))
    noise = random.standard_normal(signal.shape, dtype=np.float32).astype(float)
    if name.startswith("ct"):
        return np.maximum(signal + site.ct_noise * noise, -1024)
    if name == "mr_adc":  # a ratio of images: gain and bias cancel, and noise grows
        return np.abs(signal + 5 * site.mr_noise * noise)
    # One gain and one coil for the whole examination, so that its phases can be compared.
    exam = patient.random(Stream.SCANNER, len(IMAGES))
    gain = site.mr_scale * exam.lognormal(0, 0.2)
    x, y, z = (np.exp(exam.normal(0, 0.08) * at / 70 + exam.normal(0, 0.06) * (at / 70) ** 2) for at in grid.points())
    return gain * np.abs(signal * (x * y * z) + site.mr_noise * noise)


def _image(voxels: np.ndarray, grid: PhantomGrid) -> sitk.Image:
    image = sitk.GetImageFromArray(voxels)
    image.SetSpacing(grid.spacing)
    image.SetOrigin(grid.origin)
    return image
