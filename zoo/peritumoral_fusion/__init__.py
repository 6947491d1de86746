"""The project's own entry for small cohorts: several weak models of tumour and rim, combined."""
