"""Statistical routines on arrays, independent of models, checks and reports."""
