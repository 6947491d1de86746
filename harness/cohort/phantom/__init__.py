"""The phantom, which is the default cohort: synthetic patients with a known risk of MVI, and their scans."""
