"""Limiting threads and observing Ctrl-C, and restoring the caller's state however many calls overlap."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from functools import lru_cache
from typing import Any

from threadpoolctl import ThreadpoolController

# BLAS has one thread limit for the whole process, so overlapping blocks would restore each other's limits.
# Instead, the first block to enter saves the original limit, and the last to exit restores it.
_lock = threading.Lock()
_active_block_count = 0
_original_blas_limit = ExitStack()


@lru_cache(1)
def _find_thread_pools(module_count: int) -> ThreadpoolController:
    """Return the loaded native thread pools. The search is slow, so it is repeated only after an import."""
    return ThreadpoolController()


@contextmanager
def limit_to_one_thread() -> Iterator[None]:
    """Within the block, limit BLAS and OpenMP to one thread, and make joblib run sequentially.

    An estimator that uses joblib would otherwise send its data to the caller's backend, such as Dask.
    """
    global _active_block_count
    with _lock:
        pools = _find_thread_pools(len(sys.modules))
        if not _active_block_count:
            _original_blas_limit.enter_context(pools.select(user_api="blas").limit(limits=None))
        _active_block_count += 1
    joblib = sys.modules.get("joblib")  # no backend is active until it is imported, which logs don't need
    try:
        with pools.limit(limits=1), joblib.parallel_config(backend="sequential") if joblib else nullcontext():
            yield
    finally:
        with _lock:
            _active_block_count -= 1
            if not _active_block_count:
                _original_blas_limit.close()


@contextmanager
def record_interrupts() -> Iterator[Callable[[], None]]:
    """Yield a function that raises `KeyboardInterrupt` if Ctrl-C was pressed within the block.

    Neural networks catch Ctrl-C and return partly trained, and such a fit must not be scored.
    """
    previous_handler, interrupted = signal.getsignal(signal.SIGINT), threading.Event()

    def handle_signal(*arguments: Any) -> None:
        try:
            previous_handler(*arguments)  # type: ignore[operator, misc]
        except KeyboardInterrupt:
            interrupted.set()
            raise

    def check_interrupt() -> None:
        if interrupted.is_set():
            raise KeyboardInterrupt

    with ExitStack() as cleanup:
        if callable(previous_handler) and threading.current_thread() is threading.main_thread():
            cleanup.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, handle_signal))
        yield check_interrupt
