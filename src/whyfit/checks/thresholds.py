"""The thresholds that several checks share, each with its reason.

Fractions are of the excess loss over a perfect score: the squared error for RMSE and R², and 1 − AUC for AUC.
So no threshold depends on the target's units.
"""

from whyfit.stats import significance

MIN_RELATIVE_EFFECT = significance.MIN_RELATIVE_EFFECT  # the search for a fix uses it too

# A fraction of the baseline's excess loss. A nearly perfect model has no fault to report, whatever the ratio
# of losses. The classification threshold is higher because a few rows account for all the loss there.
NEGLIGIBLE_LOSS_FRACTION = {"regression": 0.001, "classification": 0.01}
# The same fraction for a flaw in the evaluation or in a slice, which tuning cannot remove.
NEGLIGIBLE_FLAW_FRACTION = 0.003
# A diagnosis runs dozens of tests, so each needs a low p-value.
SIGNIFICANCE_LEVEL = 1e-3
# A column with at most this many distinct values is treated as categorical, even if it is numeric.
MAX_DISCRETE_LEVELS = 12
# Related rows make a score optimistic only if this fraction of the test rows has one in the training set.
MIN_OVERLAP_FRACTION = 0.02
