"""Synthetic cohorts of a real size."""

import numpy as np
import pandas as pd
import SimpleITK as sitk
from scipy.ndimage import gaussian_filter

from tests.helpers import write_benchmark

PHASES = ("ct_arterial", "ct_portal", "ct_delayed")


def wide_table(folder, patients, features):
    """The features follow 30 factors, as radiomics do, and are written with all their digits."""
    random = np.random.default_rng(0)
    factors = random.normal(size=(patients, 30))
    values = factors @ random.normal(size=(30, features)) + 3 * random.normal(size=(patients, features))
    labels = (factors[:, 0] + random.normal(size=patients) > 0.4).astype(int)
    file = write_benchmark(folder, [{"id": 0}], 'features = ["original_*"]')
    table = pd.DataFrame(values * random.lognormal(0, 2, features)).add_prefix("original_feature_")
    table.assign(mvi=labels).rename_axis("id").to_csv(folder / "cohort.csv")
    return file


def three_phase_ct(folder, patients=2, slices=400):
    """512×512 pixels: a body in air, a mottled liver with a lesion of 40 mm, and a breath-hold between the phases."""
    rows, spacing = [], (0.7, 0.7, 400 / slices)
    z, y, x = (
        (np.arange(n, dtype="f4") - n / 2) * step for n, step in zip((slices, 512, 512), spacing[::-1], strict=True)
    )
    y, x = y[:, None], x[None]
    body = np.where((y / 120) ** 2 + (x / 165) ** 2 <= 1, 30, -1000) + 600 * ((y - 75) ** 2 + x**2 <= 400)
    folder.mkdir(parents=True, exist_ok=True)
    for patient in range(patients):
        random, row = np.random.default_rng(patient), {"id": f"p{patient}", "mvi": patient % 2}
        veins = (gaussian_filter(random.normal(size=(100, 128, 128)), 2) > 0.06).repeat(4, 1).repeat(4, 2)
        for number, name in enumerate((*PHASES, "mask")):
            voxels = np.zeros((slices, 512, 512), np.uint8 if name == "mask" else np.int16)
            for plane, height in zip(voxels, z + 5 * (number % 3), strict=True):
                liver = (height / 85) ** 2 + ((y + 5) / 70) ** 2 + ((x + 60) / 80) ** 2 <= 1
                lesion = height**2 + (y + 10) ** 2 + (x + 70) ** 2 <= (20 + patient) ** 2
                tissue = (
                    body + liver * (50 + 15 * number + 60 * veins[int(height / 4) % 100]) + lesion * (60 - 45 * number)
                )
                plane[:] = lesion if name == "mask" else tissue + 15 * random.standard_normal(plane.shape, "f4")
            (image := sitk.GetImageFromArray(voxels)).SetSpacing(spacing)
            row[name] = f"{patient}-{name}.nii.gz"
            sitk.WriteImage(image, folder / row[name], compressionLevel=1)
        rows.append(row)
    images = "[images]\n" + "\n".join(f'{name} = "{name}"' for name in PHASES)
    return write_benchmark(folder, rows, 'mask = "mask"\nreference = "ct_arterial"\nsynthetic = true', images)
