"""Habitat radiomics."""
