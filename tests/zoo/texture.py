"""A cohort that only a method which looks at the image can solve.

Every lesion is the same bright ball with the same mean intensity. Positive ones are mottled.
"""

from pathlib import Path

import numpy as np
import SimpleITK as sitk

SHAPE = (16, 48, 48)  # z, y, x
SPACING = (2.5, 1.5, 1.5)
RADIUS_MM = 12.0
MOTTLE_PERIOD_MM = 10.0
# Background, lesion, mottle amplitude and noise.
INTENSITIES = {"ct_arterial": (50, 220, 110, 15), "mr_arterial": (300, 700, 260, 35)}

BENCHMARK = """\
name = "texture"
table = "cohort.csv"
patient = "patient"
mask = "mask"
reference = "ct_arterial"
outcome = "planted texture"
folds = 3
budget = "quick"
synthetic = true

[label]
column = "label"

[images]
ct_arterial = "ct_arterial"
mr_arterial = "mr_arterial"
"""


def texture_patient(label: int, random: np.random.Generator) -> dict[str, sitk.Image]:
    """One patient's images, and their shared mask under `mask`."""
    spacing = np.array(SPACING)
    margin = np.ceil(RADIUS_MM / spacing).astype(int) + 1
    # On a voxel's centre, so that every mask has the same volume.
    centre = random.integers(margin, np.array(SHAPE) - margin)
    z, y, x = np.moveaxis((np.moveaxis(np.indices(SHAPE), 0, -1) - centre) * spacing, -1, 0)
    mask = z**2 + y**2 + x**2 <= RADIUS_MM**2

    angle, *phases = random.uniform(0, 2 * np.pi, 3)
    axes = np.cos(angle) * x + np.sin(angle) * y, np.cos(angle) * y - np.sin(angle) * x
    waves = [np.sin(2 * np.pi * u / MOTTLE_PERIOD_MM + phase) for u, phase in zip(axes, phases, strict=True)]
    mottle = np.sign(waves[0] * waves[1])
    mottle -= mottle[mask].mean()

    arrays = {"mask": mask.astype(np.uint8)}
    for name, (background, lesion, amplitude, noise) in INTENSITIES.items():
        clean = np.where(mask, lesion + label * amplitude * mottle, background)
        arrays[name] = random.normal(clean, noise).round().astype(np.int16)
    images = {name: sitk.GetImageFromArray(array) for name, array in arrays.items()}
    for image in images.values():
        image.SetSpacing(SPACING[::-1])
    return images


def write_texture_cohort(folder: Path, patients: int = 60, seed: int = 0) -> Path:
    """Write the cohort, half of it positive, and return its benchmark file."""
    folder.mkdir(parents=True, exist_ok=True)
    random = np.random.default_rng(seed)
    columns = ["mask", *INTENSITIES]
    rows = [["patient", "label", *columns]]
    for number, label in enumerate(random.permutation(patients) % 2):
        patient = f"T{number:03d}"
        for name, image in texture_patient(label, random).items():
            sitk.WriteImage(image, folder / f"{patient}_{name}.nii.gz")
        rows.append([patient, str(label), *(f"{patient}_{name}.nii.gz" for name in columns)])
    (folder / "cohort.csv").write_text("".join(",".join(row) + "\n" for row in rows))
    (folder / "benchmark.toml").write_text(BENCHMARK)
    return folder / "benchmark.toml"
