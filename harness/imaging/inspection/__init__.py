"""Describing and drawing an image or a mask, so that a wrong one is noticed."""
