"""The sentences of the reports, derived from typed results."""
