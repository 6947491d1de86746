"""MVI-Mind (Wang 2022): segment the tumour and its margin, then classify each segmented slice."""
