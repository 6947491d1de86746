"""Volumes, masks, geometry, registration and radiomics."""
