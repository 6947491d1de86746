"""The parts with which `harness.imaging.registration` finds the motion between two images."""
