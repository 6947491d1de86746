"""Feng et al. 2026: LASSO-selected and spectrally embedded radiomics in a random forest."""
