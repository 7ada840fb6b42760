"""The bias-variance decomposition on real data, where the true function is unknown."""

from whyfit.analysis.bias_variance.estimation import bias_variance
from whyfit.analysis.decomposition import BiasVariance

__all__ = ["BiasVariance", "bias_variance"]
