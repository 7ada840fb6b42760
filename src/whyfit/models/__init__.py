"""Presets, transformers and `FTRLClassifier`.

Users pickle these estimators, so their module paths and fitted attributes are part of the saved format.
"""
