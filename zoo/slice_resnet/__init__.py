"""A ResNet-18 for each image, on the largest slice of the tumour."""
