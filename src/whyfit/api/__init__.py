"""The public functions that diagnose. Each validates its options, runs a diagnosis, and reports it."""
