"""A small CT whose anatomy stays in place on any grid, and ways to save it and to judge it without a job."""

import json
from itertools import count
from pathlib import Path

import nibabel
import numpy as np
import SimpleITK as sitk
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from harness.execution.options import RunOptions
from harness.execution.step import File, StepContext
from harness.execution.store import Store
from harness.execution.workspace import Workspace
from harness.imaging.formats.sources import VolumeSelector
from harness.imaging.geometry import foreground_points, index_to_physical, mask_on_grid, volume_ml
from harness.pipeline.preparing.doubts.scans import scan_doubts
from harness.pipeline.preparing.staging import stage_cohort
from harness.steps.read import ImageFile, read_image
from tests.cohort.support import load, voxels
from tests.helpers import write_benchmark

SIZE = (40, 36, 16)
CENTRE = np.array([31.0, -52.0, 120.0])
RADIUS_MM = 9.0
AIR_HU = -1000
TISSUE_HU = 60
LESION_HU = 150
RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_numbers = count()


def grid(axes=((1, 0, 0), (0, 1, 0), (0, 0, 1)), spacing=(0.9, 1.1, 2.0)):
    """With the lesion in its middle. `axes` has one axis in each column."""
    matrix = np.array(axes, float) * spacing
    return nibabel.affines.from_matvec(matrix, CENTRE - matrix @ (np.array(SIZE) / 2 - 0.3))


def tilted(degrees):
    """A grid whose slices lean, as after a gantry tilt."""
    cos = np.cos(np.radians(degrees))
    sin = np.sin(np.radians(degrees))
    return grid([(1, 0, 0), (0, cos, 0), (0, sin, 1)])


def shifted(affine, *mm):
    return nibabel.affines.from_matvec(np.eye(3), mm) @ affine


GRID = grid()
any_grid = st.builds(
    lambda seed, signs, spacing: grid(Rotation.random(random_state=seed).as_matrix() * signs, spacing),
    st.integers(0, 10_000),
    st.tuples(*[st.sampled_from([-1, 1])] * 3),
    st.tuples(st.floats(0.7, 0.95), st.floats(0.7, 1.5), st.floats(1.6, 3)),
)


def anatomy(affine=GRID, seed=0):
    """The (z, y, x) arrays of a CT with air on one side, and of its lesion's mask."""
    points = nibabel.affines.apply_affine(affine, np.indices(SIZE).T)
    distance = np.linalg.norm(points - CENTRE, axis=-1)
    tissue = np.full(distance.shape, TISSUE_HU)
    tissue[points[..., 0] > CENTRE[0] + 13] = AIR_HU
    tissue[distance < RADIUS_MM + 2] = LESION_HU
    noise = np.random.default_rng(seed).normal(0, 10, tissue.shape)
    return (tissue + noise).astype(np.int16), (distance < RADIUS_MM).astype(np.uint8)


CT, MASK = anatomy()


def as_image(array, affine=GRID):
    image = sitk.GetImageFromArray(array, isVector=False)
    spacing = np.linalg.norm(affine[:3, :3], axis=0)
    image.SetSpacing(spacing)
    image.SetOrigin(affine[:3, 3])
    image.SetDirection((affine[:3, :3] / spacing).ravel())
    return image


def new_name(ending=""):
    """The examples of a property test share one folder."""
    return Path(f"file{next(_numbers)}{ending}")


def nifti(array, sform=GRID, qform=None, codes=(1, 1), kind=nibabel.Nifti1Image, ending=".nii", **fields):
    """Saves a NIfTI file with these header fields, and returns its path. `codes` are the sform's and the qform's."""
    file = kind(array.T, None, dtype=array.dtype)
    sform_code, qform_code = codes
    file.header.set_qform(RAS @ (sform if qform is None else qform), qform_code)
    file.header.set_sform(RAS @ sform, sform_code)
    for key, value in fields.items():
        file.header[key] = value
    path = new_name(ending)
    nibabel.save(file, path)
    return path


def saved(array, affine=GRID, ending=".nrrd"):
    if ending.startswith((".nii", ".hdr")):
        return nifti(array, affine, ending=ending)
    path = new_name(ending)
    sitk.WriteImage(as_image(array, affine), path)
    return path


def assert_shows_the_lesion(image, mask):
    """Its true place, size and brightness, on a grid at right angles."""
    axes = np.reshape(image.GetDirection(), (3, 3))
    np.testing.assert_allclose(axes.T @ axes, np.eye(3), atol=0.01)
    inside = mask_on_grid(mask, image)
    np.testing.assert_allclose(foreground_points(inside).mean(axis=0), CENTRE, atol=0.6)
    np.testing.assert_allclose(volume_ml(inside), 4 / 3 * np.pi * RADIUS_MM**3 / 1000, rtol=0.08)
    np.testing.assert_allclose(voxels(image)[voxels(inside) > 0].mean(), LESION_HU, rtol=0.02)


def same_numbers(first, second):
    """Whether two images agree to the last bit and the sign of a zero, as a run's fingerprint compares them."""
    return (
        voxels(first).tobytes() == voxels(second).tobytes()
        and first.GetPixelID() == second.GetPixelID()
        and json.dumps(index_to_physical(first).tolist()) == json.dumps(index_to_physical(second).tolist())
    )


def in_process():
    return Workspace(Store(Path("cache").absolute()), RunOptions("local", 1, in_process=True))


def image_summary(path, **pick):
    """Runs the step that reads an image in this process, and returns its summary."""
    out = new_name()
    out.mkdir()
    link = new_name()
    link.symlink_to(path.absolute())
    return read_image.function(
        ImageFile(source=File(path=link), selector=VolumeSelector(**pick)), StepContext(out, out, 1, print)
    )


def cohort(*pairs, name="ct", pick=""):
    """A benchmark file with one patient (p0, p1, …) for each image and mask."""
    rows = [{"id": f"p{i}", "mvi": 0, "scan": scan, "roi": mask} for i, (scan, mask) in enumerate(pairs)]
    return write_benchmark(".", rows, 'mask = "roi"', f'[images]\n{name} = {{ image = "scan"{pick} }}')


def doubts(*pairs, **options):
    """The doubts about a cohort of these images and masks, whose files are read in this process."""
    staged, problems = stage_cohort(load(cohort(*pairs, **options))[0], in_process())
    assert not problems
    return list(scan_doubts(staged))


def stopping_doubts(*pairs, **options):
    """The kind and the patient of each doubt that stops a run."""
    return [(doubt.kind.name, doubt.patient) for doubt in doubts(*pairs, **options) if doubt.kind.stops]


def harmless_doubt_kinds(*pairs, **options):
    """The kinds of the doubts, none of which may stop a run."""
    all_doubts = doubts(*pairs, **options)
    assert not [doubt.message for doubt in all_doubts if doubt.kind.stops]
    return [doubt.kind.name for doubt in all_doubts]
