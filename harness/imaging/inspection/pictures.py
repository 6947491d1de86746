"""Pictures of a lesion's outline on one slice, as a radiologist sees it: the patient's right on the left."""

from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import SimpleITK as sitk

from harness.imaging.geometry import box_around, foreground_points, index_to_physical

if TYPE_CHECKING:
    from matplotlib.figure import Figure

CT_WINDOW = (-100.0, 250.0)
PIXELS, CONTEXT_MM, OUTLINE_COLOUR = 192, 20.0, (255, 200, 0)
OUTLINES = {"mask": ("given outline", "#F0E442", "solid"), "predicted": ("predicted outline", "#56B4E9", "dashed")}


def slices_shown(mask: sitk.Image) -> slice:
    """Those that `outline_picture` may cross, however they are tilted."""
    points = foreground_points(mask, 20_000)
    tilt = np.hypot(*mask.GetDirection()[2:6:3])
    return box_around(mask, tilt * (np.ptp(points, axis=0).max() + 2 * CONTEXT_MM) + 2 * mask.GetSpacing()[2])[2]


def outline_picture(image: sitk.Image, mask: sitk.Image, is_ct: bool) -> sitk.Image:
    """A small axial picture through the lesion's middle."""
    points = foreground_points(mask, 20_000)
    low, high = points.min(axis=0), points.max(axis=0)
    width = (high - low)[:2].max() + 2 * CONTEXT_MM
    level = np.sort(points[:, 2])[len(points) // 2]
    view = sitk.Image(PIXELS, PIXELS, 1, sitk.sitkFloat32)
    view.SetSpacing([width / PIXELS] * 3)
    view.SetOrigin([*((low + high)[:2] - width) / 2, level])
    grey = sitk.GetArrayFromImage(
        sitk.Resample(image, view, sitk.Transform(), sitk.sitkLinear, np.nan, sitk.sitkFloat32)
    )[0]
    inside = sitk.GetArrayFromImage(sitk.Resample(mask, view, sitk.Transform(), sitk.sitkNearestNeighbor))[0] > 0
    shown = grey[np.isfinite(grey)]
    dark, bright = CT_WINDOW if is_ct or not shown.size else np.percentile(shown, [0.5, 99.5])
    grey = np.nan_to_num(np.clip((grey - dark) / max(bright - dark, 1e-9), 0, 1))
    colours = np.repeat((255 * grey).astype(np.uint8)[..., None], 3, axis=2)
    near = np.any([np.roll(inside, shift, axis) for axis in (0, 1) for shift in (-2, -1, 1, 2)], axis=0)
    colours[near & ~inside] = OUTLINE_COLOUR
    return sitk.GetImageFromArray(colours, isVector=True)


def save_explanation(
    image: sitk.Image, masks: Mapping[str, np.ndarray], said: Mapping[str, Any], title: str, is_ct: bool, path: Path
) -> None:
    """The slice that a prediction rests on. `masks` has keys of `OUTLINES`, and `said` is the explanation."""
    from matplotlib import style  # slow to import, and the contact sheet needs none of it

    for mask in masks.values():
        if mask.shape != image.GetSize()[::-1]:
            raise ValueError(f"a predicted mask has the shape {mask.shape}, its image {image.GetSize()[::-1]}")
    index, why = _choose_slice(image, masks, said)
    with style.context(["default", {"text.parse_math": False, "font.size": 9}]):
        figure = _slice_figure(image, {name: mask[index] for name, mask in masks.items()}, index, is_ct)
        figure.suptitle(f"{title}\n{why}: index {index} of {image.GetDepth()} slices")
        figure.savefig(path, dpi=120)


def _choose_slice(
    image: sitk.Image, masks: Mapping[str, np.ndarray], explanation: Mapping[str, Any]
) -> tuple[int, str]:
    """Its index, and why it was chosen."""
    deciding, height = explanation.get("deciding_slice"), explanation.get("critical_slice_z_mm")
    if isinstance(deciding, int) and 0 <= deciding < image.GetDepth():
        return deciding, "deciding slice"
    outlined = next((mask for mask in masks.values() if mask.any()), None)
    if outlined is None:
        return image.GetDepth() // 2, "middle slice"
    if isinstance(height, int | float):
        # A tilted slice has no one height: the entry's is that of the middle of the lesion's box.
        x, y = (np.flatnonzero(outlined.any(axis=axes))[[0, -1]].mean() for axes in ((0, 1), (0, 2)))
        heights = [index_to_physical(image)[2] @ (x, y, z, 1) for z in range(image.GetDepth())]
        return int(np.abs(np.subtract(heights, height)).argmin()), "critical slice"
    return int(outlined.sum(axis=(1, 2)).argmax()), "largest outline"


def _slice_figure(image: sitk.Image, masks: Mapping[str, np.ndarray], index: int, is_ct: bool) -> "Figure":
    from matplotlib.figure import Figure

    plane, (dx, dy, _) = np.nan_to_num(sitk.GetArrayViewFromImage(image)[index]), image.GetSpacing()
    dark, bright = CT_WINDOW if is_ct else np.percentile(plane, [0.5, 99.5])
    figure = Figure(figsize=(5, 5.8), layout="constrained")
    panel = figure.add_subplot()
    panel.set_axis_off()
    panel.imshow(plane, cmap="gray", vmin=dark, vmax=bright, aspect=dy / dx)
    left, right, bottom, top = -0.5, plane.shape[1] - 0.5, plane.shape[0] - 0.5, -0.5
    for name, mask in masks.items():
        title, colour, dashes = OUTLINES[name]
        panel.plot(
            [], [], color=colour, linestyle=dashes, label=title if mask.any() else f"{title}: none on this slice"
        )
        if mask.any():  # Padded, so that an outline at the image's edge closes.
            rows, columns = (np.arange(-1, size + 1) for size in mask.shape)
            panel.contour(columns, rows, np.pad(mask, 1), [0.5], colors=colour, linestyles=dashes, linewidths=1.2)
    if "predicted" not in masks and "mask" in masks and masks["mask"].any():  # A prediction may be anywhere.
        y, x = np.nonzero(masks["mask"])
        left, right = max(left, x.min() - 2 * CONTEXT_MM / dx), min(right, x.max() + 2 * CONTEXT_MM / dx)
        top, bottom = max(top, y.min() - 2 * CONTEXT_MM / dy), min(bottom, y.max() + 2 * CONTEXT_MM / dy)
    panel.set(xlim=(left, right), ylim=(bottom, top))
    if masks:
        figure.legend(loc="outside lower center", ncols=2, facecolor="black", labelcolor="white", framealpha=1)
    return figure
