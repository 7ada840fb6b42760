"""The score as a function of the training size, of a hyperparameter, and of the number of training steps."""

from whyfit.analysis.curves.optimization import optimization_curve
from whyfit.analysis.curves.result import Curve
from whyfit.analysis.curves.validation import validation_curve

__all__ = ["Curve", "optimization_curve", "validation_curve"]
