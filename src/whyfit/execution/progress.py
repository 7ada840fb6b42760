"""Progress on standard error: a transient bar, and one-line messages."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from whyfit.errors import escape_control_characters


class ProgressBar:
    """Shows progress if `is_enabled` is True, or if it is None and the output is a terminal or a notebook."""

    def __init__(self, is_enabled: bool | None) -> None:
        # In a notebook rich draws with ipywidgets. Without them it would leave a blank output for each bar.
        self._has_widgets = "ipykernel" in sys.modules and find_spec("ipywidgets") is not None
        self.is_enabled = (sys.stderr.isatty() or self._has_widgets) if is_enabled is None else is_enabled

    def print_message(self, text: str) -> None:
        """Print `text` on one line, except in a notebook, where it would remain beside the result."""
        if self.is_enabled and not self._has_widgets:
            from rich.console import Console

            line = " ".join(escape_control_characters(text).split())
            console = Console(stderr=True, force_jupyter=False, markup=False, highlight=False, emoji=False)
            console.print(line, style="dim", no_wrap=True, overflow="ellipsis")

    @contextmanager
    def track_task(self, label: str, job_count: int) -> Iterator[Callable[[], None]]:
        """Show a bar for `job_count` jobs within the block, and yield the function to call after each job."""
        if not self.is_enabled:
            yield lambda: None
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn

        columns = TextColumn("{task.description}", markup=False), BarColumn(), MofNCompleteColumn()
        console = Console(stderr=True, force_jupyter=None if self._has_widgets else False)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=job_count)
            yield lambda: bar.advance(task)
