"""Row losses, metrics with confidence intervals, and the held-out predictions that they score."""
