"""Scenarios with a well-specified model, which is verified against alternative models on a test set."""

import numpy as np
from sklearn import clone
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import LinearRegression, LogisticRegression, Ridge
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from synthetic_faults.generators import (
    DataGenerator,
    make_classification_generator,
    make_regression_generator,
    sample_generator,
)
from synthetic_faults.losses import TEST_ROW_COUNT, compute_test_loss
from synthetic_faults.sampling import sample_size
from synthetic_faults.scenario import Scenario

MAX_RELATIVE_GAIN = 0.03  # the fraction of the test loss that an alternative model may remove


def _verify_healthy(generator, model, *alternatives):
    """Return the scenario of `model` if no alternative gains over `MAX_RELATIVE_GAIN`, and otherwise None.

    An alternative is another model, or a dict of parameters for `model`.
    """
    train_set, test_set = generator.sample_train_set(), generator.sample_rows(TEST_ROW_COUNT)
    models = [
        clone(model).set_params(**other) if isinstance(other, dict) else other for other in alternatives
    ]
    best_loss = min(compute_test_loss(other, train_set, test_set, model) for other in models)
    if best_loss < (1 - MAX_RELATIVE_GAIN) * compute_test_loss(model, train_set, test_set):
        return None
    return Scenario(model, *train_set, {}, sample_rows=generator.sample_rows)


def _make_booster(max_leaf_nodes):
    return HistGradientBoostingRegressor(max_leaf_nodes=max_leaf_nodes, max_iter=60)


def build_linear_regression(rng):
    train_size, r2 = sample_size(rng, 100, 20_000), rng.uniform(0.5, 0.99)
    generator = make_regression_generator(rng, "linear", train_size, r2=r2)
    return _verify_healthy(generator, make_pipeline(StandardScaler(), Ridge()), LinearRegression(), Ridge(10))


def build_noisy_regression(rng):
    train_size, r2 = sample_size(rng, 300, 5_000), rng.uniform(0.1, 0.25)
    generator = make_regression_generator(rng, "linear", train_size, r2=r2)
    return _verify_healthy(generator, Ridge(), {"alpha": 30}, {"alpha": 300})


def build_small_sample(rng):
    if rng.random() < 0.5:
        generator = make_regression_generator(rng, "linear", 80, feature_count=4, r2=rng.uniform(0.4, 0.8))
        return _verify_healthy(generator, Ridge(), {"alpha": 10})
    generator = make_classification_generator(rng, "linear", 80, feature_count=4, logit_scale=2)
    return _verify_healthy(generator, LogisticRegression(), {"C": 0.1}, {"C": 10})


def build_logistic_regression(rng):
    class_count, logit_scale = int(rng.choice([2, 4])), rng.uniform(0.7, 3)
    generator = make_classification_generator(
        rng, "linear", sample_size(rng, 200, 10_000), logit_scale=logit_scale, class_count=class_count
    )
    return _verify_healthy(generator, LogisticRegression(), {"C": 0.1}, {"C": 10})


def build_imbalanced_classes(rng):
    train_size, intercept = sample_size(rng, 800, 10_000), rng.uniform(-5, -3.5)
    generator = make_classification_generator(rng, "linear", train_size, logit_scale=1.5, intercept=intercept)
    return _verify_healthy(generator, LogisticRegression(), {"C": 0.1}, {"C": 10})


def build_quadratic_regression(rng):
    generator = make_regression_generator(rng, "product", sample_size(rng, 150, 3_000), feature_count=3)
    model = make_pipeline(PolynomialFeatures(2), StandardScaler(), Ridge())
    return _verify_healthy(generator, model, {"polynomialfeatures__degree": 3}, {"ridge__alpha": 10})


def build_pruned_tree(rng):
    generator = make_regression_generator(rng, "steps", sample_size(rng, 300, 5_000), r2=0.7)
    return _verify_healthy(generator, DecisionTreeRegressor(max_depth=2), {"max_depth": 3}, _make_booster(4))


def build_boosted_regressor(rng):
    generator = make_regression_generator(rng, "steps", sample_size(rng, 1_000, 4_000), r2=0.5)
    alternatives = _make_booster(8), {"max_iter": 30}, DecisionTreeRegressor(max_depth=2)
    return _verify_healthy(generator, _make_booster(4), *alternatives)


def build_boosted_classifier(rng):
    generator = make_classification_generator(rng, "steps", sample_size(rng, 1_000, 4_000), logit_scale=1.5)
    model = HistGradientBoostingClassifier(max_leaf_nodes=4, max_iter=40)
    tree = DecisionTreeClassifier(max_depth=2)
    return _verify_healthy(generator, model, {"max_leaf_nodes": 8}, {"max_iter": 100}, {"max_iter": 20}, tree)


def build_pruned_forest(rng):
    generator, task = sample_generator(rng, "steps", sample_size(rng, 500, 3_000), r2=0.4)
    model = (RandomForestRegressor, RandomForestClassifier)[task](40, min_samples_leaf=20, max_depth=4)
    tree = (DecisionTreeRegressor, DecisionTreeClassifier)[task](max_depth=2)
    return _verify_healthy(
        generator, model, {"max_depth": 3}, {"max_depth": None}, {"min_samples_leaf": 5}, tree
    )


def build_kernel_svm(rng):
    train_size = sample_size(rng, 300, 1_500)
    generator = make_classification_generator(rng, "product", train_size, feature_count=2, logit_scale=2)
    return _verify_healthy(generator, SVC(), {"C": 10}, {"C": 0.2}, {"gamma": 0.1}, {"gamma": 2})


def build_interpolating_forest(rng):
    """Return a forest with no training error, on overlapping clusters that no simpler model fits better."""
    centers = rng.normal(size=(12, 6)) * 1.6

    def sample_rows(row_count):
        clusters = rng.integers(12, size=row_count)
        is_flipped = rng.random(row_count) < 0.1
        return centers[clusters] + rng.normal(size=(row_count, 6)), (clusters + is_flipped) % 2

    generator = DataGenerator(sample_rows, sample_size(rng, 300, 1_200))
    return _verify_healthy(generator, RandomForestClassifier(), {"min_samples_leaf": 5}, LogisticRegression())


def build_heavy_tailed_noise(rng):
    coefficients = rng.normal(size=5)

    def sample_rows(row_count):
        X = rng.normal(size=(row_count, 5))
        return X, X @ coefficients + rng.standard_t(2.5, size=row_count) * np.linalg.norm(coefficients) / 2

    return _verify_healthy(DataGenerator(sample_rows, sample_size(rng, 150, 5_000)), Ridge(), {"alpha": 30})


BUILDERS = {
    "correct line": build_linear_regression,
    "heavy noise": build_noisy_regression,
    "eighty rows": build_small_sample,
    "correct logistic": build_logistic_regression,
    "rare class": build_imbalanced_classes,
    "right degree": build_quadratic_regression,
    "right depth": build_pruned_tree,
    "sized boosting": build_boosted_regressor,
    "smooth svm": build_kernel_svm,
    "memorizing forest": build_interpolating_forest,
    "heavy tails": build_heavy_tailed_noise,
    "sized boosted classifier": build_boosted_classifier,
    "pruned forest": build_pruned_forest,
}
