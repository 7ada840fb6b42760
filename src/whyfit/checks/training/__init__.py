"""Checks of a training run, which need only its log."""
