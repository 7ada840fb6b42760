"""Statistical signatures of features that were computed from the target, one module for each kind of step."""
