"""Checks for invalid feature values and labels."""
