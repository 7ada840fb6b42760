"""A decision threshold of 0.5 under a metric whose optimal threshold differs."""

from functools import partial

import numpy as np
from sklearn.metrics import make_scorer
from sklearn.model_selection import TunedThresholdClassifierCV

from real_data_faults.scenario import Scenario, compute_loss_increase


def compute_mean_cost(y_true, y_pred, false_negative_cost):
    """Return the mean cost of the decisions `y_pred`, where a false positive costs 1."""
    y_true, y_pred = np.asarray(y_true), np.asarray(y_pred)
    return np.mean(false_negative_cost * (y_true > y_pred) + (y_true < y_pred))


def inject_default_threshold(rng, scorings):
    scenario = Scenario.sample_randomly(rng, ("binary",), scorings=scorings)
    table = scenario.table

    def measure_effects():
        tuned = TunedThresholdClassifierCV(scenario.build_model(table.X), scoring=scenario.scoring)
        tuned_loss = scenario.compute_model_loss(tuned.fit(table.X, table.y), table.X_test, table.y_test)
        yield compute_loss_increase(scenario.compute_test_loss(table.X, table.y), tuned_loss)

    description = f"{table.y.mean():.0%} positive"
    return scenario.build_call(table.X, table.y, "wrong-threshold", (), description, measure_effects)


COST_SCORERS = [
    make_scorer(compute_mean_cost, greater_is_better=False, false_negative_cost=cost) for cost in (3, 5, 10)
]
INJECTORS = {
    "F1": partial(inject_default_threshold, scorings=["f1"]),
    "balanced accuracy": partial(inject_default_threshold, scorings=["balanced_accuracy"]),
    "costly misses": partial(inject_default_threshold, scorings=COST_SCORERS),
}
