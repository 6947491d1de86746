"""The synthetic scans of the stored cohort. They are written afresh, and must never change."""

import csv
from pathlib import Path

import numpy as np
import SimpleITK as sitk


def write_scans(folder):
    """Each is a ball in noise. Every third is oblique, and the formats vary, as they do between hospitals."""
    for table in ("images.csv", "new-images.csv"):
        with Path(folder, table).open(newline="") as file:
            rows = list(csv.DictReader(file))
        for row in rows:
            number = int(row["id"][1:])
            z, y, x = np.indices((14, 30, 30)) - np.reshape((7, 15, 15), (3, 1, 1, 1))
            ball = 4 * z**2 + y**2 + x**2 <= 20 + 7 * number % 23 + 9 * int(row["mvi"])
            noise = np.random.RandomState(number).randint(-30, 31, ball.shape)  # NumPy keeps this stream for ever.
            for column, voxels in (("ct", (50 + 60 * ball + noise).astype(np.int16)), ("mask", ball.astype(np.uint8))):
                image = sitk.GetImageFromArray(voxels)
                image.SetSpacing((1.4, 1.4, 2.8))
                image.SetOrigin((-20.3, 10.1, 5.7))
                if number % 3 == 0:
                    image.SetDirection((0.96, -0.28, 0, 0.28, 0.96, 0, 0, 0, 1))
                Path(folder, "scans").mkdir(exist_ok=True)
                sitk.WriteImage(image, Path(folder, row[column]))
