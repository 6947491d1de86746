"""The baseline: tumour volume alone."""
