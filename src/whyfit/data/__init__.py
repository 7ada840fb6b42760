"""Datasets, their cross-validation designs, and the validation of the user's input."""
