"""Scenarios with a fault of the model itself, which is verified against a corrected model on a test set."""

import numpy as np
import pandas as pd
from sklearn import clone
from sklearn.compose import make_column_transformer
from sklearn.ensemble import (
    GradientBoostingClassifier,
    GradientBoostingRegressor,
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.linear_model import Lasso, LinearRegression, LogisticRegression, Ridge, SGDRegressor
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, PolynomialFeatures, StandardScaler
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from synthetic_faults.generators import (
    DataGenerator,
    make_classification_generator,
    make_regression_generator,
    sample_generator,
)
from synthetic_faults.losses import TEST_ROW_COUNT, compute_test_loss
from synthetic_faults.sampling import CLASSIFICATION, sample_size
from synthetic_faults.scenario import Scenario

MIN_RELATIVE_GAIN = 0.15  # the fraction of the test loss that correcting the fault must remove

LINEAR = Ridge, LogisticRegression
TREE = DecisionTreeRegressor, DecisionTreeClassifier
FOREST = RandomForestRegressor, RandomForestClassifier
BOOSTING = HistGradientBoostingRegressor, HistGradientBoostingClassifier
KNN = KNeighborsRegressor, KNeighborsClassifier
MLP = MLPRegressor, MLPClassifier
SVM = SVR, SVC


def verify_model_fault(code, generator, model, correction):
    """Return the scenario of `model` if `correction` gains at least `MIN_RELATIVE_GAIN`, and otherwise None.

    `correction` is the model without the fault, or a dict of the parameters that remove it.
    """
    corrected = clone(model).set_params(**correction) if isinstance(correction, dict) else correction
    train_set, test_set = generator.sample_train_set(), generator.sample_rows(TEST_ROW_COUNT)
    corrected_loss = compute_test_loss(corrected, train_set, test_set, model)
    if corrected_loss > (1 - MIN_RELATIVE_GAIN) * compute_test_loss(model, train_set, test_set):
        return None
    return Scenario(model, *train_set, {code: ()}, sample_rows=generator.sample_rows)


def inject_too_few_epochs(rng):
    generator, task = sample_generator(rng, "linear", sample_size(rng, 100, 1_000))
    model = MLP[task](hidden_layer_sizes=(16,), max_iter=3)
    return verify_model_fault("not-converged", generator, model, {"max_iter": 500})


def inject_low_sgd_learning_rate(rng):
    generator = make_regression_generator(rng, "linear", sample_size(rng, 100, 20_000))
    model = SGDRegressor(learning_rate="constant", eta0=1e-6, max_iter=20, tol=None)
    return verify_model_fault("not-converged", generator, model, {"eta0": 1e-3})


def inject_unscaled_sgd_features(rng):
    train_size, scales = sample_size(rng, 100, 5_000), 10.0 ** rng.uniform(0, 2.5, 6)
    generator = make_regression_generator(rng, "linear", train_size, scales=scales)
    corrected = make_pipeline(StandardScaler(), SGDRegressor())
    return verify_model_fault("not-converged", generator, SGDRegressor(), corrected)


def inject_too_few_solver_iterations(rng):
    train_size, scales = sample_size(rng, 100, 20_000), 10.0 ** rng.uniform(0, 3, 6)
    generator = make_classification_generator(rng, "linear", train_size, scales=scales)
    return verify_model_fault("not-converged", generator, LogisticRegression(max_iter=3), {"max_iter": 5_000})


def inject_low_boosting_learning_rate(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 200, 5_000))
    model = BOOSTING[task](learning_rate=0.003, max_iter=50, max_leaf_nodes=8)
    return verify_model_fault("not-converged", generator, model, {"learning_rate": 0.1})


def inject_strong_ridge_penalty(rng):
    generator = make_regression_generator(rng, "linear", sample_size(rng, 100, 20_000))
    model = make_pipeline(StandardScaler(), Ridge(generator.train_size * 10 ** rng.uniform(0, 2)))
    return verify_model_fault("over-regularized", generator, model, {"ridge__alpha": 1})


def inject_strong_lasso_penalty(rng):
    generator = make_regression_generator(rng, "linear", sample_size(rng, 100, 20_000))
    return verify_model_fault("over-regularized", generator, Lasso(rng.uniform(0.3, 2)), {"alpha": 0.01})


def inject_strong_logistic_penalty(rng):
    train_size, class_count = sample_size(rng, 100, 20_000), int(rng.choice([2, 3]))
    generator = make_classification_generator(rng, "linear", train_size, class_count=class_count)
    return verify_model_fault("over-regularized", generator, LogisticRegression(C=1 / train_size), {"C": 1})


def inject_strong_svm_penalty(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 150, 1_500), feature_count=4)
    return verify_model_fault("over-regularized", generator, SVM[task](C=0.003), {"C": 1})


def inject_nonlinear_signal(rng):
    shape = str(rng.choice(["curved", "product"]))
    generator, task = sample_generator(rng, shape, sample_size(rng, 100, 20_000), feature_count=4)
    corrected = make_pipeline(PolynomialFeatures(), LINEAR[task]())
    return verify_model_fault("underfit", generator, LINEAR[task](), corrected)


def inject_shallow_tree(rng):
    generator, task = sample_generator(rng, "steps", sample_size(rng, 100, 20_000), r2=0.9)
    return verify_model_fault("underfit", generator, TREE[task](max_depth=1), {"max_depth": 2})


def inject_shallow_forest(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 200, 2_000), feature_count=4)
    return verify_model_fault("underfit", generator, FOREST[task](30, max_depth=1), {"max_depth": 8})


def inject_too_many_neighbors(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 100, 2_000), feature_count=3)
    return verify_model_fault("underfit", generator, KNN[task](generator.train_size // 2), {"n_neighbors": 8})


def inject_additive_boosting(rng):
    generator, task = sample_generator(rng, "product", sample_size(rng, 300, 1_500), feature_count=4)
    model = (GradientBoostingRegressor, GradientBoostingClassifier)[task](max_depth=1)
    return verify_model_fault("underfit", generator, model, {"max_depth": 4})


def inject_category_interaction(rng):
    cell_means = rng.normal(size=(5, 6))

    def sample_rows(row_count):
        a, b = rng.integers(5, size=row_count), rng.integers(6, size=row_count)
        X = pd.DataFrame({"a": np.array(list("vwxyz"))[a], "b": np.array(list("klmnop"))[b]})
        return X.assign(c=rng.normal(size=row_count)), cell_means[a, b] + 0.5 * rng.normal(size=row_count)

    encoder = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["a", "b"]), remainder="passthrough"
    )
    generator = DataGenerator(sample_rows, sample_size(rng, 300, 5_000))
    corrected = make_pipeline(encoder, PolynomialFeatures(), Ridge())
    return verify_model_fault("underfit", generator, make_pipeline(encoder, Ridge()), corrected)


def inject_unpruned_tree(rng):
    shape = str(rng.choice(["linear", "steps"]))
    generator, task = sample_generator(rng, shape, sample_size(rng, 100, 20_000), r2=0.5)
    correction = {"min_samples_leaf": max(generator.train_size // 50, 10)}
    return verify_model_fault("overfit", generator, TREE[task](), correction)


def inject_single_neighbor(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 100, 5_000), feature_count=3, r2=0.5)
    return verify_model_fault("overfit", generator, KNN[task](1), {"n_neighbors": 15})


def inject_high_polynomial_degree(rng):
    generator = make_regression_generator(rng, "linear", sample_size(rng, 100, 300), feature_count=3, r2=0.6)
    model = make_pipeline(PolynomialFeatures(5), StandardScaler(), LinearRegression())
    return verify_model_fault("overfit", generator, model, {"polynomialfeatures__degree": 1})


def inject_too_many_features(rng):
    train_size = sample_size(rng, 100, 400)
    generator, task = sample_generator(
        rng, "linear", train_size, feature_count=int(train_size * 0.55), r2=0.7
    )
    if task == CLASSIFICATION:
        return verify_model_fault(
            "overfit", generator, LogisticRegression(C=1e4, max_iter=2_000), {"C": 0.03}
        )
    return verify_model_fault("overfit", generator, LinearRegression(), Ridge(train_size / 4))


def inject_high_boosting_learning_rate(rng):
    generator, task = sample_generator(rng, "curved", sample_size(rng, 200, 2_000), r2=0.4)
    model = BOOSTING[task](learning_rate=0.5, min_samples_leaf=2, max_iter=60)
    return verify_model_fault("overfit", generator, model, {"learning_rate": 0.05, "max_leaf_nodes": 6})


def inject_narrow_kernel(rng):
    generator, task = sample_generator(rng, "linear", sample_size(rng, 100, 1_000), r2=0.7)
    return verify_model_fault("overfit", generator, SVM[task](C=10, gamma=10), {"gamma": "scale", "C": 1})


def inject_noise_target(rng):
    """Return a scenario whose target is independent of the features, which needs no verification."""
    family = [LINEAR, LINEAR, TREE, KNN, FOREST][rng.integers(5)]
    generator, task = sample_generator(
        rng, "none", sample_size(rng, 100, 1_000 if family is FOREST else 20_000)
    )
    model = family[task](30) if family is FOREST else family[task]()
    return Scenario(
        model, *generator.sample_train_set(), {"no-signal": ()}, sample_rows=generator.sample_rows
    )


def inject_shuffled_target(rng):
    generator, task = sample_generator(rng, "linear", sample_size(rng, 100, 5_000))
    X, y = generator.sample_train_set()
    return Scenario(LINEAR[task](), X, rng.permutation(y), {"no-signal": ()})


BUILDERS = {
    "network stopped early": inject_too_few_epochs,
    "tiny sgd step": inject_low_sgd_learning_rate,
    "sgd on unscaled inputs": inject_unscaled_sgd_features,
    "solver out of iterations": inject_too_few_solver_iterations,
    "slow boosting": inject_low_boosting_learning_rate,
    "heavy ridge": inject_strong_ridge_penalty,
    "heavy lasso": inject_strong_lasso_penalty,
    "heavy logistic": inject_strong_logistic_penalty,
    "soft svm": inject_strong_svm_penalty,
    "line through a curve": inject_nonlinear_signal,
    "stump": inject_shallow_tree,
    "shallow forest": inject_shallow_forest,
    "too many neighbours": inject_too_many_neighbors,
    "additive boosting": inject_additive_boosting,
    "uncrossed categories": inject_category_interaction,
    "unpruned tree": inject_unpruned_tree,
    "one neighbour": inject_single_neighbor,
    "high degree": inject_high_polynomial_degree,
    "many columns": inject_too_many_features,
    "hasty boosting": inject_high_boosting_learning_rate,
    "narrow kernel": inject_narrow_kernel,
    "pure noise": inject_noise_target,
    "shuffled target": inject_shuffled_target,
}
