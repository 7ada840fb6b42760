"""Text, HTML and charts for people. This layer reads results and runs no experiments."""
