"""Modality attention and dual-stream multiple instance learning on the slices of a tumour."""
