"""The synthetic default cohort: latent patients with a known risk of MVI, and their scans."""
