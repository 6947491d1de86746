"""Radiomics features from their published definitions, with the names, parameters and values of PyRadiomics.

Entries use `harness.imaging.radiomics` instead of this package. A region goes through it in this order:

1. `parameters` reads a parameter file. `measure` follows it, and calls the modules below.
2. `normalising`, `resampling` and `masks` prepare the image, and decide which of its voxels are measured.
3. `shape` measures the mask.
4. `filters` makes each filtered image, and `binning` turns its values into grey levels.
5. `firstorder`, `glcm`, `gldm`, `glrlm`, `glszm` and `ngtdm` each compute one class of features.

The loops over voxels are compiled with numba. Many results agree with PyRadiomics only because their sums are taken
in the same order and precision, so do not reorder the arithmetic.
"""
