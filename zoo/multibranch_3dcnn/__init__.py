"""A shallow 3D network for each image, on the whole tumour."""
