"""Biondi et al. 2023: a linear SVC on radiomics of the tumour and its zone of transition."""
