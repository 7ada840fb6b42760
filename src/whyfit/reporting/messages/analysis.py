"""The notes of curves and forecasts."""

RISING_CURVE_NOTE = "The curve ends worse than its best point, so it is noisy or not a steady one."


def describe_dropped_folds(min_train_size: int) -> str:
    """Return the note for a learning curve that goes beyond `min_train_size`, its smallest training set."""
    return (
        f"Beyond {min_train_size:,} rows only some folds have enough to train on. Those scores are adjusted "
        "for how hard these folds were at the size before, so that the slope is not the folds'."
    )
