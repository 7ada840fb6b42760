"""A pipeline whose `fit` takes the arguments of the estimator that it replaces."""

from typing import Any, Self

from sklearn import get_config
from sklearn.pipeline import Pipeline

from whyfit.estimators.routing import fit_with_routing


class RoutingPipeline(Pipeline):
    """A `Pipeline` that passes arguments of `fit` without a step prefix to the estimator that accepts them.

    Parameters
    ----------
    steps, transform_input, memory, verbose
        As in `sklearn.pipeline.Pipeline`.

    Examples
    --------
    >>> from sklearn.linear_model import Ridge
    >>> model = RoutingPipeline([("ridge", Ridge())]).fit([[0], [1]], [0, 4], sample_weight=[1, 0])
    >>> model.predict([[1]]).tolist()
    [0.0]
    """

    def fit(self, X: Any, y: Any = None, **params: Any) -> Self:
        is_addressed = all(name.partition("__")[0] in self.named_steps for name in params)
        if is_addressed or get_config()["enable_metadata_routing"]:
            super().fit(X, y, **params)
        else:
            fit_with_routing(self, X, y, params)
        return self
