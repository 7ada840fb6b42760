"""The search for a better model: candidates, successive halving and ensemble selection."""
