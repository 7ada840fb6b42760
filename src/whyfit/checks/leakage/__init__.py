"""Checks for information that crosses from the test rows into training, and for flawed splits."""
