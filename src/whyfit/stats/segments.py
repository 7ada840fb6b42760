"""Scan statistics: the range of a sequence whose mean is furthest below that of the rest."""

import numpy as np

from whyfit.arrays import FloatArray, IndexArray

SCAN_BLOCK_COUNT = 40  # a segment is first located as a range of these blocks
MIN_SEGMENT_ROWS, MAX_SEGMENT_FRACTION = 30, 0.6
MIN_SEGMENT_Z_SCORE = 4.3  # allows for the best of 800 segments
# A short sequence is scanned exhaustively, and its best segment has to beat that of every permutation.
MAX_SHORT_LENGTH, MIN_SHORT_SEGMENT_LENGTH, PERMUTATION_COUNT = 150, 3, 500
MIN_SHORT_Z_SCORE = 3.0  # a lower one never beats the permutations
MAX_CORRELATION_RATIO = 0.35  # of a segment's correlation between targets and predictions to the others'


def find_lowest_mean_segment(values: FloatArray) -> slice | None:
    """Return the range of `values` whose mean is furthest below the others', or None if none is significant.

    It scans the boundaries of `SCAN_BLOCK_COUNT` blocks, and then refines both ends.
    """
    row_count = len(values)
    cumulative_sums = np.r_[0, np.cumsum((values - values.mean()) / (values.std() or 1))]

    def scan_segments(starts: IndexArray, stops: IndexArray) -> tuple[slice, float]:
        """Return the segment with the highest z-score among all `starts` and `stops`, and that z-score."""
        lengths = stops - starts[:, None]
        z_scores = (
            ((lengths >= MIN_SEGMENT_ROWS) & (lengths <= MAX_SEGMENT_FRACTION * row_count))
            * (cumulative_sums[starts, None] - cumulative_sums[stops])
            / np.sqrt(np.maximum(lengths * (1 - lengths / row_count), 1))
        )
        start_index, stop_index = np.unravel_index(z_scores.argmax(), z_scores.shape)
        return slice(int(starts[start_index]), int(stops[stop_index])), float(z_scores.max())

    boundaries = np.linspace(0, row_count, SCAN_BLOCK_COUNT + 1).astype(int)
    coarse, z_score = scan_segments(boundaries, boundaries)
    if z_score < MIN_SEGMENT_Z_SCORE:
        return None
    block_rows = row_count / SCAN_BLOCK_COUNT
    offsets = np.linspace(-block_rows, block_rows, 2 * SCAN_BLOCK_COUNT + 1).astype(int)
    return scan_segments(
        np.clip(coarse.start + offsets, 0, row_count), np.clip(coarse.stop + offsets, 0, row_count)
    )[0]


def find_lowest_short_segment(values: FloatArray) -> slice | None:
    """Return the significantly lowest range of at most `MAX_SHORT_LENGTH` skewed `values`, or None."""
    count, standardized = len(values), (values - values.mean()) / (values.std() or 1)
    starts, stops = np.triu_indices(count + 1, MIN_SHORT_SEGMENT_LENGTH)
    is_allowed = stops - starts <= MAX_SEGMENT_FRACTION * count
    starts, stops = starts[is_allowed], stops[is_allowed]
    standard_errors = np.sqrt((stops - starts) * (1 - (stops - starts) / count))

    def compute_z_scores(sequence: FloatArray) -> FloatArray:
        sums = np.r_[0, np.cumsum(sequence)]
        return np.asarray((sums[starts] - sums[stops]) / standard_errors)

    z_scores, rng = compute_z_scores(standardized), np.random.default_rng(0)
    if z_scores.max(initial=0) < MIN_SHORT_Z_SCORE or any(
        compute_z_scores(rng.permutation(standardized)).max() >= z_scores.max()
        for _ in range(PERMUTATION_COUNT)
    ):
        return None
    return slice(int(starts[z_scores.argmax()]), int(stops[z_scores.argmax()]))


def find_unrefuted_segment(products: FloatArray, null_sd: float, min_loss_reduction: float) -> slice | None:
    """Return the most probable range in which `products` may have a mean of zero, at a material cost.

    The mean of `products` is the correlation of targets and predictions, and `null_sd` is their standard
    deviation where those are unrelated. The cost is material if removing the range could lower the squared
    error by the fraction `min_loss_reduction`. It returns None if the data refute every such range.
    """
    count, sums = len(products), np.r_[0, np.cumsum(products)]
    boundaries = np.unique(np.linspace(0, count, SCAN_BLOCK_COUNT + 1).astype(int))
    starts, stops = (boundaries[indices] for indices in np.triu_indices(len(boundaries), 1))
    is_allowed = stops - starts >= MIN_SHORT_SEGMENT_LENGTH
    is_allowed &= stops - starts <= MAX_SEGMENT_FRACTION * count
    starts, stops = starts[is_allowed], stops[is_allowed]
    lengths, inside_sums = stops - starts, sums[stops] - sums[starts]
    inside, outside = inside_sums / lengths, (sums[-1] - inside_sums) / (count - lengths)
    # The R² of the other rows, one standard error above its estimate, and that of all rows with this range.
    clean_r2 = np.clip(outside + null_sd / np.sqrt(count - lengths), 0, 1) ** 2
    mixed_r2 = clean_r2 * (1 - lengths / count) ** 2
    is_material = 1 - clean_r2 < (1 - min_loss_reduction) * (1 - mixed_r2)
    is_unrefuted = is_material & (inside < MAX_CORRELATION_RATIO * outside)
    if not is_unrefuted.any():
        return None
    scaled_deficits = (outside - inside) * np.sqrt(lengths * (count - lengths))
    index = np.where(is_unrefuted, scaled_deficits, -np.inf).argmax()
    return slice(int(starts[index]), int(stops[index]))
