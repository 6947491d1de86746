"""Pictures of a lesion's outline on one slice, as a radiologist sees it: the patient's right on the left."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import box_around, direction_matrix, foreground_points, index_to_physical

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure


class OutlineStyle(NamedTuple):
    """How one mask is drawn in the picture that explains a prediction."""

    legend: str
    colour: str
    linestyle: str


class ChosenSlice(NamedTuple):
    """The slice that a picture shows."""

    z: int
    reason: str
    """Why it was chosen, in words for the picture's title."""


CT_WINDOW_HU = (-100.0, 250.0)
WINDOW_PERCENTILES = (0.5, 99.5)
"""The percentiles that are shown as black and as white in an image that is not a CT, and so has no fixed scale."""

THUMBNAIL_PIXELS = 192
THUMBNAIL_MARGIN_MM = 20.0
THUMBNAIL_OUTLINE_RGB = (255, 200, 0)
MAX_LESION_POINTS = 20_000
"""A lesion's place and extent are measured on at most this many of its voxels."""

EXPLANATION_MARGIN_MM = 40.0
OUTLINE_STYLES = {
    "mask": OutlineStyle("given outline", "#F0E442", "solid"),
    "predicted": OutlineStyle("predicted outline", "#56B4E9", "dashed"),
}


def slices_shown(mask: sitk.Image) -> slice:
    """The range of the image's slices that `outline_picture` may need. No others have to be loaded for it.

    The picture is axial, so it crosses several slices if they are tilted.
    """
    points = foreground_points(mask, MAX_LESION_POINTS)
    largest_width_mm = np.ptp(points, axis=0).max() + 2 * THUMBNAIL_MARGIN_MM
    normal_x, normal_y, _ = direction_matrix(mask)[:, 2]
    sine_of_tilt = np.hypot(normal_x, normal_y)
    slice_spacing = mask.GetSpacing()[2]
    _, _, slices = box_around(mask, sine_of_tilt * largest_width_mm + 2 * slice_spacing)
    return slices


def outline_picture(image: sitk.Image, mask: sitk.Image, is_ct: bool) -> sitk.Image:
    """Draws a small axial RGB picture through the lesion's middle, with the mask's outline."""
    grid = _thumbnail_grid(mask)
    resampled_image = sitk.Resample(image, grid, sitk.Transform(), sitk.sitkLinear, np.nan, sitk.sitkFloat32)
    resampled_mask = sitk.Resample(mask, grid, sitk.Transform(), sitk.sitkNearestNeighbor)
    grey = _grey_levels(sitk.GetArrayFromImage(resampled_image)[0], is_ct)
    inside = sitk.GetArrayFromImage(resampled_mask)[0] > 0

    pixels = np.repeat(grey[..., None], 3, axis=2)
    pixels[_outline_around(inside)] = THUMBNAIL_OUTLINE_RGB
    return sitk.GetImageFromArray(pixels, isVector=True)


def _thumbnail_grid(mask: sitk.Image) -> sitk.Image:
    """An empty, square axial slice that spans the lesion and a margin, at the lesion's median height."""
    points = foreground_points(mask, MAX_LESION_POINTS)
    low_xy = points[:, :2].min(axis=0)
    high_xy = points[:, :2].max(axis=0)
    width_mm = (high_xy - low_xy).max() + 2 * THUMBNAIL_MARGIN_MM
    x, y = (low_xy + high_xy - width_mm) / 2
    z = np.sort(points[:, 2])[len(points) // 2]
    grid = sitk.Image(THUMBNAIL_PIXELS, THUMBNAIL_PIXELS, 1, sitk.sitkFloat32)
    grid.SetSpacing([width_mm / THUMBNAIL_PIXELS] * 3)
    grid.SetOrigin([x, y, z])
    return grid


def _grey_levels(plane: np.ndarray, is_ct: bool) -> np.ndarray:
    """Maps the values through a window to bytes. NaN, which marks what lies outside the image, becomes black."""
    black, white = _window(plane[np.isfinite(plane)], is_ct)
    window_width = max(white - black, 1e-9)
    brightness = np.nan_to_num(np.clip((plane - black) / window_width, 0, 1))
    return (255 * brightness).astype(np.uint8)


def _window(values: np.ndarray, is_ct: bool) -> tuple[float, float]:
    """The values that are shown as black and as white."""
    if is_ct or not values.size:
        return CT_WINDOW_HU
    black, white = np.percentile(values, WINDOW_PERCENTILES)
    return black, white


def _outline_around(inside: np.ndarray) -> np.ndarray:
    """The pixels outside a region that lie one or two pixels from it, along a row or a column."""
    near = np.zeros_like(inside)
    for axis in (0, 1):
        for shift in (-2, -1, 1, 2):
            near |= np.roll(inside, shift, axis)
    return near & ~inside


def save_explanation(
    image: sitk.Image,
    masks: Mapping[str, np.ndarray],
    explanation: Mapping[str, Any],
    title: str,
    is_ct: bool,
    path: Path,
) -> None:
    """Saves a picture of the slice that a prediction rests on, with the outlines of the masks.

    `masks` are (z, y, x) arrays under keys of `OUTLINE_STYLES`. `explanation` is that of the entry's prediction.
    """
    from matplotlib import style  # slow to import, and a thumbnail needs none of it

    image_shape = image.GetSize()[::-1]
    for mask in masks.values():
        if mask.shape != image_shape:
            raise ValueError(f"a predicted mask has the shape {mask.shape}, its image {image_shape}")
    z, reason = choose_slice(image, masks, explanation)
    masks_on_slice = {name: mask[z] for name, mask in masks.items()}
    with style.context(["default", {"text.parse_math": False, "font.size": 9}]):
        figure = _slice_figure(image, z, masks_on_slice, is_ct)
        figure.suptitle(f"{title}\n{reason}: index {z} of {image.GetDepth()} slices")
        figure.savefig(path, dpi=120)


def choose_slice(image: sitk.Image, masks: Mapping[str, np.ndarray], explanation: Mapping[str, Any]) -> ChosenSlice:
    """Chooses the slice that the explanation names, else the one with the largest outline, else the middle one."""
    deciding_slice = explanation.get("deciding_slice")
    if isinstance(deciding_slice, int) and 0 <= deciding_slice < image.GetDepth():
        return ChosenSlice(deciding_slice, "deciding slice")
    lesion = next((mask for mask in masks.values() if mask.any()), None)
    if lesion is None:
        return ChosenSlice(image.GetDepth() // 2, "middle slice")
    height_mm = explanation.get("critical_slice_z_mm")
    if isinstance(height_mm, int | float):
        return ChosenSlice(_slice_at_height(image, lesion, height_mm), "critical slice")
    return ChosenSlice(int(lesion.sum(axis=(1, 2)).argmax()), "largest outline")


def _slice_at_height(image: sitk.Image, lesion: np.ndarray, height_mm: float) -> int:
    """The index of the slice that is nearest to this height.

    A tilted slice has no single height. It is measured in the middle of the lesion's box, as the entry that
    reported the height does.
    """
    columns = np.flatnonzero(lesion.any(axis=(0, 1)))
    rows = np.flatnonzero(lesion.any(axis=(0, 2)))
    x = (columns[0] + columns[-1]) / 2
    y = (rows[0] + rows[-1]) / 2
    index_to_height = index_to_physical(image)[2]
    heights_mm = np.array([index_to_height @ (x, y, z, 1) for z in range(image.GetDepth())])
    return int(np.abs(heights_mm - height_mm).argmin())


def _slice_figure(image: sitk.Image, z: int, masks: Mapping[str, np.ndarray], is_ct: bool) -> "Figure":
    """Draws slice `z` with the outlines of `masks`, which are (y, x) arrays of that slice."""
    from matplotlib.figure import Figure

    plane = np.nan_to_num(sitk.GetArrayViewFromImage(image)[z])
    spacing_x, spacing_y, _ = image.GetSpacing()
    black, white = _window(plane, is_ct)
    figure = Figure(figsize=(5, 5.8), layout="constrained")
    panel = figure.add_subplot()
    panel.set_axis_off()
    panel.imshow(plane, cmap="gray", vmin=black, vmax=white, aspect=spacing_y / spacing_x)
    for name, mask in masks.items():
        _draw_outline(panel, mask, OUTLINE_STYLES[name])

    # The picture zooms in on the given outline, unless it also has a predicted outline, which may lie anywhere.
    if "mask" in masks and "predicted" not in masks:
        rows_in_focus, columns_in_focus = np.nonzero(masks["mask"])
    else:
        rows_in_focus = columns_in_focus = np.empty(0, int)
    row_count, column_count = plane.shape
    left, right = _axis_limits(column_count, columns_in_focus, spacing_x)
    top, bottom = _axis_limits(row_count, rows_in_focus, spacing_y)
    panel.set(xlim=(left, right), ylim=(bottom, top))

    if masks:
        figure.legend(loc="outside lower center", ncols=2, facecolor="black", labelcolor="white", framealpha=1)
    return figure


def _draw_outline(panel: "Axes", mask: np.ndarray, style: OutlineStyle) -> None:
    """Draws a mask's outline, and adds its line to the legend."""
    legend = style.legend if mask.any() else f"{style.legend}: none on this slice"
    panel.plot([], [], color=style.colour, linestyle=style.linestyle, label=legend)
    if not mask.any():
        return
    padded = np.pad(mask, 1)  # so that an outline at the image's edge closes
    rows = np.arange(padded.shape[0]) - 1
    columns = np.arange(padded.shape[1]) - 1
    panel.contour(columns, rows, padded, [0.5], colors=style.colour, linestyles=style.linestyle, linewidths=1.2)


def _axis_limits(pixel_count: int, indices_in_focus: np.ndarray, spacing_mm: float) -> tuple[float, float]:
    """What the picture shows along one axis: the pixels in focus with a margin, or all if none is in focus."""
    first_edge = -0.5
    last_edge = pixel_count - 0.5
    if not indices_in_focus.size:
        return first_edge, last_edge
    margin = EXPLANATION_MARGIN_MM / spacing_mm
    return max(first_edge, indices_in_focus.min() - margin), min(last_edge, indices_in_focus.max() + margin)
