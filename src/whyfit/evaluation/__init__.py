"""Obtaining held-out predictions: by cross-validation, from a frozen model, or as stored."""
