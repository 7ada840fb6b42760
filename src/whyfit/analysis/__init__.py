"""Curves, decompositions, comparisons and forecasts. Each builds fit jobs and summarizes their results."""
