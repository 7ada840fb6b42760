"""Seeds code that draws from the process-wide random generators."""

import random
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from threading import RLock

import numpy as np

_global_rng_lock = RLock()  # all threads draw from the same generators


@contextmanager
def seed_global_rngs(seed: int) -> Iterator[None]:
    """Seed Python's, NumPy's and PyTorch's global generators, and restore their states on exit."""
    with _global_rng_lock, ExitStack() as cleanup:
        cleanup.callback(random.setstate, random.getstate())
        cleanup.callback(np.random.set_state, np.random.get_state())
        random.seed(seed)
        np.random.seed(seed)
        if torch := sys.modules.get("torch"):
            cleanup.callback(torch.set_rng_state, torch.get_rng_state())
            torch.default_generator.manual_seed(seed)
        yield
