"""The b-value of a diffusion image."""

import numpy as np

from harness.imaging.dicom.frames import Frame

# Older scanners have it in a private tag only: group, element and owner, as in pydicom's private dictionary.
PRIVATE_TAGS = (
    (0x0019, 0x0C, "SIEMENS MR HEADER"),
    (0x0043, 0x39, "GEMS_PARM_01"),
    (0x2001, 0x03, "Philips Imaging DD 001"),
)
GE_OFFSET = 1e9  # which GE adds to the b-value in some series


def b_value(frame: Frame) -> float | None:
    if frame.get("Modality") != "MR":
        return None
    if (stated := frame.get("DiffusionBValue")) is not None:
        return float(stated)
    for tag in PRIVATE_TAGS:
        try:
            return float(np.ravel(frame.header.get_private_item(*tag).value)[0]) % GE_OFFSET
        except (KeyError, ValueError, TypeError, IndexError):
            continue
    return None
