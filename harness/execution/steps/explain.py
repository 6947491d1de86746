"""A picture of the slice that a prediction rests on, with the given or the predicted outline."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import SimpleITK as sitk
from matplotlib import style
from matplotlib.figure import Figure

from harness.contract.storage import load_mask
from harness.execution.steps import Work
from harness.execution.steps.outline import CT_WINDOW
from harness.imaging.geometry import index_to_physical
from harness.imaging.staged import load_float_image

OUTLINES = {"mask": ("given outline", "#F0E442", "solid"), "predicted": ("predicted outline", "#56B4E9", "dashed")}
CONTEXT_MM = 40.0


def run(work: Work) -> dict[str, Any]:
    image = load_float_image(work.files["image"], work.files.get("grid"))
    masks = {name: load_mask(work.files[name]) for name in OUTLINES if name in work.files}
    for mask in masks.values():
        if mask.shape != image.GetSize()[::-1]:
            raise ValueError(f"a predicted mask has the shape {mask.shape}, its image {image.GetSize()[::-1]}")
    index, why = choose_slice(image, masks, work.spec["explanation"])
    with style.context(["default", {"text.parse_math": False, "font.size": 9}]):
        figure = _picture(image, {name: mask[index] for name, mask in masks.items()}, index, work.spec["is_ct"])
        figure.suptitle("\n".join([*work.spec["title"], f"{why}: index {index} of {image.GetDepth()} slices"]))
        figure.savefig(work.out / "picture.png", dpi=120)
    return {"slice": index}


def choose_slice(image: sitk.Image, masks: Mapping[str, np.ndarray], explanation: Mapping[str, Any]) -> tuple[int, str]:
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


def _picture(image: sitk.Image, masks: Mapping[str, np.ndarray], index: int, is_ct: bool) -> Figure:
    """Staged images are LPS, so this is the radiologist's view: the patient's right on the left."""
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
        left, right = max(left, x.min() - CONTEXT_MM / dx), min(right, x.max() + CONTEXT_MM / dx)
        top, bottom = max(top, y.min() - CONTEXT_MM / dy), min(bottom, y.max() + CONTEXT_MM / dy)
    panel.set(xlim=(left, right), ylim=(bottom, top))
    if masks:
        figure.legend(loc="outside lower center", ncols=2, facecolor="black", labelcolor="white", framealpha=1)
    return figure
