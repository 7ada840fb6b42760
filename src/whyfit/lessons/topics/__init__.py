"""One module per topic, each with a `build_lesson` function whose numeric parameters are its settings."""
