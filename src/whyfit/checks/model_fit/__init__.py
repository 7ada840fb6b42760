"""Checks of the model's capacity, optimization, calibration and errors."""
