"""The text of the checks in `whyfit.checks.model_fit`. Importing this package registers it."""

from whyfit.reporting.messages.model_fit import below_chance  # noqa: F401
from whyfit.reporting.messages.model_fit.capacity import build_period_score_charts
from whyfit.reporting.messages.model_fit.errors import format_slice

__all__ = ["build_period_score_charts", "format_slice"]
