"""Xu et al. 2024: bagged neural networks on T1 radiomics."""
