"""Radiomics features from their published definitions, with the names, parameters and values of PyRadiomics.

`parameters` reads a parameter file, and `measure` follows it. Entries use `harness.imaging.radiomics` instead.
"""
