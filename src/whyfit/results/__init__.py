"""The building blocks of results, and their serialization."""
