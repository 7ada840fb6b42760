"""The executor under every feature: it runs fit jobs, and owns parallelism, caching and the time budget."""
