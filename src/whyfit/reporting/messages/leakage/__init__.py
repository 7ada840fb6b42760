"""The text of the leakage checks. Importing this package registers it."""

from whyfit.reporting.messages.leakage import features, groups, splits, target_leak  # noqa: F401
