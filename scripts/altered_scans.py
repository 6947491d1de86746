"""Changes a real scan in known ways, for the trials of measure_registration.py. Positions are in LPS millimetres."""

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from harness.imaging.geometry import image_like

# Where the spine and the back lie in the liver CT. x grows to the patient's left, and y to the back.
SPINE_CENTRE_X = -10
SPINE_HALF_WIDTH = 32
SPINE_FROM_Y = 5
BACK_FROM_X = -50
BACK_FROM_Y = 50

MR_LIKE_VALUE_BY_HOUNSFIELD = {-1000: 0, -300: 30, -100: 900, 40: 450, 150: 250, 400: 40}
"""The points of the curve by which `with_mr_contrast` turns Hounsfield units into values like those of an MRI."""


def voxel_coordinates(image: sitk.Image) -> list[np.ndarray]:
    """The x, y and z of an image whose axes are the patient's, as three arrays that broadcast to its voxels."""
    width, height, depth = image.GetSize()
    z_index, y_index, x_index = np.ogrid[:depth, :height, :width]
    axes = zip(image.GetOrigin(), image.GetSpacing(), (x_index, y_index, z_index), strict=True)
    return [origin + spacing * index for origin, spacing, index in axes]


def ball_mask(grid: sitk.Image, centre: ArrayLike, diameter_mm: float) -> sitk.Image:
    x, y, z = voxel_coordinates(grid)
    centre_x, centre_y, centre_z = np.asarray(centre).tolist()
    squared_radius_by_slice = (diameter_mm / 2) ** 2 - (z - centre_z) ** 2
    is_inside = (x - centre_x) ** 2 + (y - centre_y) ** 2 <= squared_radius_by_slice
    return image_like(is_inside.astype(np.uint8), grid)


def shifted(image: sitk.Image, shift: np.ndarray) -> sitk.Image:
    """Shifts a copy of the image by changing the origin in its header, so no voxel is interpolated."""
    copy = sitk.Image(image)
    copy.SetOrigin((image.GetOrigin() + shift).tolist())
    return copy


def rotated(image: sitk.Image, centre: np.ndarray, rotation_vector: np.ndarray) -> sitk.Image:
    """Rotates a copy of the image about `centre`, by changing its header. The image's axes must be the patient's.

    The direction of `rotation_vector` is the axis of rotation, and its length is the angle in degrees.
    """
    rotation = Rotation.from_rotvec(rotation_vector, degrees=True).as_matrix()
    origin = rotation @ (image.GetOrigin() - centre) + centre
    copy = sitk.Image(image)
    copy.SetOrigin(origin.tolist())
    copy.SetDirection(rotation.ravel().tolist())
    return copy


def mirrored(image: sitk.Image, array_axis: int) -> sitk.Image:
    return image_like(np.flip(sitk.GetArrayViewFromImage(image), array_axis), image)


def with_organs_shifted(image: sitk.Image, shift: np.ndarray) -> sitk.Image:
    """Moves the organs, while the ribs, the spine and the body wall stay. The regions fit only the liver CT."""
    x, y, _ = voxel_coordinates(image)
    in_abdomen = _in_ellipse(x, y, centre=(-10, -22), radii=(143, 100))
    in_back_of_right_lobe = _in_ellipse(x, y, centre=(-95, 10), radii=(60, 58))
    in_spine = (np.abs(x - SPINE_CENTRE_X) < SPINE_HALF_WIDTH) & (y > SPINE_FROM_Y)
    in_back = (x > BACK_FROM_X) & (y > BACK_FROM_Y)
    is_organ = (in_abdomen | in_back_of_right_lobe) & ~(in_spine | in_back)

    all_shifted = sitk.Resample(shifted(image, shift), image, useNearestNeighborExtrapolator=True)
    voxels = np.where(is_organ, sitk.GetArrayFromImage(all_shifted), sitk.GetArrayFromImage(image))
    return image_like(voxels, image)


def _in_ellipse(x: np.ndarray, y: np.ndarray, centre: tuple[float, float], radii: tuple[float, float]) -> np.ndarray:
    centre_x, centre_y = centre
    radius_x, radius_y = radii
    return np.hypot((x - centre_x) / radius_x, (y - centre_y) / radius_y) < 1


def with_mr_contrast(ct: sitk.Image) -> sitk.Image:
    """Makes a CT look like an MRI: bright fat, dark bone, and a coil's shading."""
    curve = MR_LIKE_VALUE_BY_HOUNSFIELD
    voxels = np.interp(sitk.GetArrayViewFromImage(ct), list(curve), list(curve.values()))
    x, y, _ = voxel_coordinates(ct)
    shading = np.exp(x / 300 - y / 200)
    return image_like((voxels * shading).astype(np.float32), ct)
