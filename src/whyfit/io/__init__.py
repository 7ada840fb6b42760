"""Readers of table files and training logs."""
