"""The radiomics baseline."""
