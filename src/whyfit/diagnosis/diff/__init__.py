"""Why a score changed: between two periods, two models, or two diagnoses."""
