"""Synthetic cohorts of a real size. Each function writes one into a folder, and gives its benchmark file."""

from pathlib import Path

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from tests.helpers import write_benchmark

HIDDEN_FACTORS = 30
POSITIVE_ABOVE_RISK = 0.4

PHASES = ("ct_arterial", "ct_portal", "ct_delayed")
SLICE_SHAPE = (512, 512)
PIXEL_MM = 0.7
SCAN_LENGTH_MM = 400
BREATH_HOLD_SHIFT_MM = 5
SPINE_RADIUS_MM = 20
VEIN_ABOVE_NOISE = 0.06
"""Veins lie where smoothed noise is above this."""


def wide_table(folder: Path, patients: int, features: int) -> Path:
    """The features follow a few hidden factors, as radiomics do, and are written with all their digits."""
    rng = np.random.default_rng(0)
    factors = rng.normal(size=(patients, HIDDEN_FACTORS))
    loadings = rng.normal(size=(HIDDEN_FACTORS, features))
    values = factors @ loadings + 3 * rng.normal(size=(patients, features))
    risks = factors[:, 0] + rng.normal(size=patients)
    scales = rng.lognormal(0, 2, features)

    table = pd.DataFrame(values * scales).add_prefix("original_feature_")
    table = table.assign(mvi=(risks > POSITIVE_ABOVE_RISK).astype(int))
    benchmark = write_benchmark(folder, [{"id": 0}], 'features = ["original_*"]')
    table.rename_axis("id").to_csv(folder / "cohort.csv")  # It replaces the table of one row.
    return benchmark


def three_phase_ct(folder: Path, patients: int = 2, slices: int = 400) -> Path:
    """Each patient has a CT in three phases, and a mask."""
    folder.mkdir(parents=True, exist_ok=True)
    rows = []
    for patient in range(patients):
        abdomen = SyntheticAbdomen(slices, lesion_radius_mm=20 + patient, rng=np.random.default_rng(patient))
        row = {"id": f"p{patient}", "mvi": patient % 2}
        for name in (*PHASES, "mask"):
            image = abdomen.mask() if name == "mask" else abdomen.scan(PHASES.index(name))
            file = folder / f"{patient}-{name}.nii.gz"
            sitk.WriteImage(image, file, compressionLevel=1)
            row[name] = file.name
        rows.append(row)
    keys = 'mask = "mask"\nreference = "ct_arterial"\nsynthetic = true'
    images = "[images]\n" + "\n".join(f'{name} = "{name}"' for name in PHASES)
    return write_benchmark(folder, rows, keys, images)


class SyntheticAbdomen:
    """A body in air, with a spine, a mottled liver and a round lesion. It is drawn slice by slice, to save memory."""

    def __init__(self, slices: int, lesion_radius_mm: float, rng: np.random.Generator) -> None:
        self._lesion_radius_mm = lesion_radius_mm
        self._rng = rng
        self._shape = (slices, *SLICE_SHAPE)
        self._slice_mm = SCAN_LENGTH_MM / slices
        rows, columns = SLICE_SHAPE
        self._x = _centred_axis(columns, PIXEL_MM)[None, :]
        self._y = _centred_axis(rows, PIXEL_MM)[:, None]
        self._z = _centred_axis(slices, self._slice_mm)

        in_body = (self._y / 120) ** 2 + (self._x / 165) ** 2 <= 1
        in_spine = (self._y - 75) ** 2 + self._x**2 <= SPINE_RADIUS_MM**2
        self._background_hu = np.where(in_body, 30, -1000) + 600 * in_spine
        coarse_veins = gaussian_filter(rng.normal(size=(100, rows // 4, columns // 4)), 2) > VEIN_ABOVE_NOISE
        self._veins = coarse_veins.repeat(4, axis=1).repeat(4, axis=2)

    def scan(self, phase: int) -> sitk.Image:
        """From one phase to the next, the liver gets brighter, the lesion darker, and the breath is held elsewhere."""
        voxels = np.zeros(self._shape, np.int16)
        for index, z in enumerate(self._z + BREATH_HOLD_SHIFT_MM * phase):
            in_liver = (z / 85) ** 2 + ((self._y + 5) / 70) ** 2 + ((self._x + 60) / 80) ** 2 <= 1
            in_vein = self._veins[int(z / 4) % len(self._veins)]
            liver_hu = 50 + 15 * phase + 60 * in_vein
            lesion_hu = 60 - 45 * phase
            tissue_hu = self._background_hu + in_liver * liver_hu + self._in_lesion(z) * lesion_hu
            voxels[index] = tissue_hu + 15 * self._rng.standard_normal(SLICE_SHAPE, np.float32)
        return self._as_image(voxels)

    def mask(self) -> sitk.Image:
        """The lesion as it lies in the first phase."""
        return self._as_image(np.array([self._in_lesion(z) for z in self._z], np.uint8))

    def _in_lesion(self, z: float) -> np.ndarray:
        return z**2 + (self._y + 10) ** 2 + (self._x + 70) ** 2 <= self._lesion_radius_mm**2

    def _as_image(self, voxels: np.ndarray) -> sitk.Image:
        image = sitk.GetImageFromArray(voxels)
        image.SetSpacing((PIXEL_MM, PIXEL_MM, self._slice_mm))
        return image


def _centred_axis(size: int, spacing_mm: float) -> np.ndarray:
    return (np.arange(size, dtype=np.float32) - size / 2) * spacing_mm
