"""Vectorized regular expressions over a Series of strings, using pyarrow.

pandas parses the pattern in Python on every call, which dominates the read time of a wide table.
"""

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc


def match_pattern(cells: pd.Series, pattern: str) -> pd.Series:
    """Return a boolean Series that marks the `cells` which match `pattern` in full."""
    is_match = pc.match_substring_regex(pa.array(cells.array, pa.large_string()), f"^(?:{pattern})$")
    return pd.Series(np.asarray(is_match, bool), cells.index)


def replace_patterns(cells: pd.Series, *replacements: tuple[str, str]) -> pd.Series:
    """Return `cells` after applying each (pattern, replacement) pair in order."""
    text = pa.array(cells.array, pa.large_string())
    for pattern, replacement in replacements:
        text = pc.replace_substring_regex(text, pattern, replacement)
    return pd.Series(text, cells.index, cells.dtype)
