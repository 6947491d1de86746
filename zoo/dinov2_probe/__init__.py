"""A linear probe on DINOv2."""
