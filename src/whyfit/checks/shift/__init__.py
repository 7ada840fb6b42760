"""Checks for differences between the reference rows and the current rows."""
