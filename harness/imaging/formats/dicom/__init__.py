"""DICOM series, segmentations and structure sets. Imported only when a DICOM file is met: pydicom is slow to load."""
