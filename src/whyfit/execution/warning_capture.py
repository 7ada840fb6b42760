"""Capturing the warnings of each fit, even while other threads are fitting."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from whyfit.errors import describe_exception

# The warnings module has one state for all threads. The first block to enter saves it, and the last to exit
# restores it.
_lock = threading.Lock()
_original_state = ExitStack()
_buffers_by_thread: dict[int, list[list[str]]] = {}  # a stack, with one list for each nested block


@contextmanager
def capture_warnings() -> Iterator[list[str]]:
    """Yield a list that receives the distinct warnings that this thread issues within the block."""
    messages: list[str] = []
    thread_id = threading.get_ident()
    with _lock:
        if not _buffers_by_thread:
            _original_state.enter_context(warnings.catch_warnings(action="always"))
            warnings.showwarning = _record_warning
        _buffers_by_thread.setdefault(thread_id, []).append(messages)
    try:
        yield messages
    finally:
        with _lock:
            _buffers_by_thread[thread_id].pop()
            if not _buffers_by_thread[thread_id]:
                del _buffers_by_thread[thread_id]
            if not _buffers_by_thread:
                _original_state.close()


def _record_warning(message: Any, *_: Any, **__: Any) -> None:
    """Append the text of `message` to this thread's innermost buffer, unless it is there already."""
    buffers = _buffers_by_thread.get(threading.get_ident())
    if buffers and (text := describe_exception(message)) not in buffers[-1]:
        buffers[-1].append(text)
