"""The hyperparameters of scikit-learn's estimators, and of `FTRLClassifier`."""

from dataclasses import replace
from math import inf

from whyfit.estimators.hyperparameters import (
    UNLIMITED_DEPTH,
    EstimatorFamily,
    Hyperparameter,
    define_boosting_params,
    define_l2_penalty,
    define_max_depth,
    define_max_leaves,
    define_min_leaf_size,
    define_optional_penalty,
)

_LOG_GRID = (1e-6, 1e-4, 1e-3, 1e-2, 0.1, 1.0, 10.0, 100.0, 1e3, 1e4)
_MAX_ITER = Hyperparameter("max_iter", "limit", 1000, (1000, 10_000), n_smaller=0)
_SVM_MAX_ITER = Hyperparameter("max_iter", "limit", inf, (10**6,), n_smaller=0)
_TOLERANCE = Hyperparameter("tol", "tolerance", 1e-3, (1e-4,), n_larger=0, if_none=None)
_RIDGE_ALPHA = Hyperparameter("alpha", "penalty", 1, _LOG_GRID, n_larger=3, n_smaller=2)
_LINEAR_C = Hyperparameter("C", "penalty", 1, _LOG_GRID[2:], n_smaller=2, is_inverse=True)
_SVM_C = Hyperparameter("C", "penalty", 1, (0.01, 0.1, 1.0, 10.0, 100.0), is_inverse=True, unit="target")
_GAMMA = Hyperparameter("gamma", "capacity", 1, (0.01, 0.05, 0.25, 1.0, 4.0, 16.0), unit="kernel")
_EPSILON = Hyperparameter("epsilon", "penalty", 0.1, (0.1,), n_larger=0, unit="target")
_PRUNING = (
    define_optional_penalty("ccp_alpha"),
    define_optional_penalty("min_impurity_decrease"),
    Hyperparameter(
        "max_leaf_nodes", "capacity", 32, (8, 32, 128, inf), n_smaller=0, quantity="leaf_count", if_none=inf
    ),
    Hyperparameter(
        "min_samples_split", "capacity", 2, (2,), n_larger=0, is_inverse=True, quantity="row_count"
    ),
)

# Each key lists class names, separated by spaces.
SCIKIT_LEARN_FAMILIES = {
    "LinearRegression RidgeCV RidgeClassifierCV BayesianRidge ARDRegression": EstimatorFamily("linear", ()),
    "LassoCV ElasticNetCV LogisticRegressionCV": EstimatorFamily("linear", (_MAX_ITER,)),
    "Ridge RidgeClassifier": EstimatorFamily(
        "linear", (_RIDGE_ALPHA, Hyperparameter("max_iter", "epochs", inf, (1000,), n_smaller=0))
    ),
    "Lasso ElasticNet LassoLars": EstimatorFamily(
        "linear",
        (
            Hyperparameter(
                "alpha",
                "penalty",
                0.01,
                (1e-6, 1e-4, 1e-3, 0.01, 0.03, 0.1, 0.3),
                n_larger=2,
                n_smaller=2,
                unit="target",
            ),
            _MAX_ITER,
            _TOLERANCE,
        ),
    ),
    "HuberRegressor": EstimatorFamily("linear", (_RIDGE_ALPHA, _MAX_ITER)),
    "PoissonRegressor GammaRegressor TweedieRegressor QuantileRegressor": EstimatorFamily(
        "linear", (Hyperparameter("alpha", "penalty", 0.01, _LOG_GRID[1:7]), _MAX_ITER)
    ),
    # From scikit-learn 1.10, alpha = 1 / C replaces C.
    "LogisticRegression": EstimatorFamily(
        "linear",
        (
            _LINEAR_C,
            Hyperparameter("alpha", "penalty", 1, (1e-4, *_LOG_GRID[2:-1]), n_larger=2),
            _MAX_ITER,
            _TOLERANCE,
        ),
    ),
    "LinearSVC": EstimatorFamily("linear", (_LINEAR_C, _MAX_ITER, _TOLERANCE)),
    "LinearSVR": EstimatorFamily("linear", (_SVM_C, _EPSILON, _MAX_ITER, _TOLERANCE)),
    "SGDRegressor SGDClassifier Perceptron": EstimatorFamily(
        "linear",
        (
            Hyperparameter("max_iter", "epochs", 1000, (1000,), n_smaller=0),
            replace(_TOLERANCE, grid=(1e-5,)),
            Hyperparameter("eta0", "step", 0.01, (1e-6, 1e-4, 1e-3, 0.01, 0.1, 1.0), n_smaller=2),
            Hyperparameter("alpha", "penalty", 1e-4, (1e-6, 1e-4, 1e-2, 0.1, 1.0), n_larger=2),
        ),
        {"early_stopping": True},
    ),
    "DecisionTreeRegressor DecisionTreeClassifier": EstimatorFamily(
        "tree",
        (
            *_PRUNING,
            Hyperparameter(
                "max_depth",
                "capacity",
                5,
                (2, 3, 5, 8, 12),
                n_larger=2,
                n_smaller=2,
                quantity="depth",
                if_none=inf,
            ),
            replace(
                define_min_leaf_size("min_samples_leaf", 10),
                grid=(2, 5, 10, 20, 50, 150),
                n_larger=3,
                n_smaller=2,
            ),
        ),
    ),
    "RandomForestRegressor RandomForestClassifier ExtraTreesRegressor ExtraTreesClassifier": EstimatorFamily(
        "forest",
        (
            *_PRUNING,
            Hyperparameter("n_estimators", "members", 100, (100,), n_smaller=0),
            replace(UNLIMITED_DEPTH, if_none=inf),
            define_min_leaf_size("min_samples_leaf", 3),
        ),
    ),
    "BaggingRegressor BaggingClassifier": EstimatorFamily(
        "forest", (Hyperparameter("n_estimators", "members", 50, (50,), n_smaller=0),)
    ),
    "HistGradientBoostingRegressor HistGradientBoostingClassifier": EstimatorFamily(
        "boosting",
        define_boosting_params(
            "max_iter",
            define_max_leaves("max_leaf_nodes"),
            UNLIMITED_DEPTH,
            define_min_leaf_size("min_samples_leaf", 20),
            define_l2_penalty("l2_regularization", 0),
        ),
        {"early_stopping": True},
    ),
    "GradientBoostingRegressor GradientBoostingClassifier": EstimatorFamily(
        "boosting",
        define_boosting_params(
            "n_estimators",
            replace(define_max_depth("max_depth", 3), if_none=inf),
            define_min_leaf_size("min_samples_leaf", 1),
            *_PRUNING,
        ),
        {"n_iter_no_change": 10},
    ),
    "AdaBoostRegressor AdaBoostClassifier": EstimatorFamily(
        "boosting",
        (
            Hyperparameter("n_estimators", "rounds", 50, (10, 50, 200)),
            Hyperparameter("learning_rate", "step", 1, (0.03, 0.3, 1.0)),
        ),
    ),
    "KNeighborsRegressor KNeighborsClassifier": EstimatorFamily(
        "neighbours",
        (
            Hyperparameter(
                "n_neighbors",
                "capacity",
                10,
                (2, 5, 10, 25, 60, 150),
                n_larger=2,
                n_smaller=2,
                is_inverse=True,
            ),
        ),
    ),
    "SVC": EstimatorFamily("kernel", (_SVM_C, _GAMMA, _SVM_MAX_ITER, _TOLERANCE)),
    "SVR": EstimatorFamily("kernel", (_SVM_C, _GAMMA, _EPSILON, _SVM_MAX_ITER, _TOLERANCE)),
    "NuSVC NuSVR": EstimatorFamily("kernel", (_GAMMA,)),
    "KernelRidge": EstimatorFamily("kernel", (_RIDGE_ALPHA, _GAMMA)),
    "MLPRegressor MLPClassifier": EstimatorFamily(
        "network",
        (
            Hyperparameter("max_iter", "limit", 200, (200, 800), n_smaller=0),
            Hyperparameter("learning_rate_init", "step", 1e-3, (1e-4, 1e-3, 0.01)),
            Hyperparameter("alpha", "penalty", 0.1, (1e-4, 1.0, 10.0)),
            Hyperparameter("hidden_layer_sizes", "capacity", 100, (4, 16, 100, 256), quantity="layer_sizes"),
            _TOLERANCE,
        ),
        {"early_stopping": True},
    ),
    "PolynomialFeatures": EstimatorFamily(
        "transformer",
        (
            Hyperparameter(
                "degree",
                "capacity",
                3,
                (1, 2, 3, 5, 8),
                n_larger=2,
                n_smaller=3,
                quantity="polynomial_degree",
            ),
        ),
    ),
    "SplineTransformer": EstimatorFamily(
        "transformer", (Hyperparameter("n_knots", "capacity", 5, (3, 5, 10, 20)),)
    ),
    "PCA TruncatedSVD": EstimatorFamily(
        "transformer",
        (Hyperparameter("n_components", "capacity", 20, (2, 5, 20, 100), quantity="column_count"),),
    ),
    "SelectKBest": EstimatorFamily(
        "transformer", (Hyperparameter("k", "capacity", 20, (2, 5, 20, 100), quantity="column_count"),)
    ),
    "CountVectorizer": EstimatorFamily(
        "transformer",
        (
            Hyperparameter("max_features", "capacity", inf, (300, 3_000, inf), quantity="vocabulary_size"),
            Hyperparameter("min_df", "capacity", 1, (1,), n_larger=0, is_inverse=True, quantity="row_count"),
        ),
    ),
    "HashingVectorizer": EstimatorFamily(
        "transformer", (Hyperparameter("n_features", "capacity", 2**16, (2**16,), n_smaller=0),)
    ),
    "MultinomialNB ComplementNB BernoulliNB": EstimatorFamily(
        "linear", (Hyperparameter("alpha", "penalty", 0.3, (0.01, 0.1, 1.0, 10.0)),)
    ),
    "FTRLClassifier": EstimatorFamily(
        "linear",
        (
            Hyperparameter("alpha", "step", 0.1, (0.01, 0.03, 0.1, 0.3, 1.0)),
            Hyperparameter("max_iter", "rounds", 1, (1, 5, 20)),
            Hyperparameter("l1", "penalty", 1, (0.0, 1.0, 10.0)),
            Hyperparameter("l2", "penalty", 1, (0.0, 1.0, 30.0)),
        ),
    ),
}
