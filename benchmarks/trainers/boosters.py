"""XGBoost, LightGBM and CatBoost. Each trainer writes its log to `directory`, and returns the model."""

import json
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class TrainingConfig:
    train_size: int = 1000
    noise_sd: float = 0.5
    depth: int = 2
    learning_rate: float = 0.3
    rounds: int = 150
    corrupt_rounds: tuple[int, ...] = ()  # rounds whose gradients are offset


def sample_config(code, rng):
    """Return a configuration with the fault `code`, with a perturbed step size and round count."""
    base = {
        "overfit": TrainingConfig(train_size=300, noise_sd=2, depth=4, learning_rate=0.3, rounds=200),
        "still-improving": TrainingConfig(learning_rate=0.03, rounds=50),
        "plateau": TrainingConfig(train_size=5000, noise_sd=1, depth=1, learning_rate=0.4, rounds=400),
        "diverged": TrainingConfig(depth=4, learning_rate=3.5, rounds=40),
        "unstable": TrainingConfig(
            depth=3, corrupt_rounds=tuple(rng.integers(20, 35) + np.arange(0, 90, 30))
        ),
        "not-learning": TrainingConfig(learning_rate=1e-5, rounds=50),
        "restarted": TrainingConfig(rounds=40),
    }[code]
    return replace(
        base,
        learning_rate=base.learning_rate * rng.uniform(0.8, 1.25),
        rounds=int(base.rounds * rng.uniform(0.9, 1.25)),
    )


class _CorruptedObjective:
    """A squared error objective whose gradients are offset by 10 in `rounds`, as after a corrupt batch."""

    def __init__(self, rounds, calls_per_round=1):
        self.rounds, self.calls_per_round, self.call_count = rounds, calls_per_round, 0

    def __call__(self, y_true, y_pred):
        self.call_count += 1
        is_corrupt = self.call_count // self.calls_per_round in self.rounds
        return y_pred - y_true + 10 * is_corrupt, np.ones(len(y_true))

    def calc_ders_range(self, y_pred, y_true, weights):
        gradient, hessian = self(np.array(y_true), np.array(y_pred))
        return list(zip(-gradient, -hessian, strict=True))


def _flatten_targets(*pairs):
    """Return each (X, y) in `pairs` with a one-dimensional y."""
    return [(X, y.ravel()) for X, y in pairs]


def train_xgboost(config, train_set, validation_set, directory, seed):
    from xgboost import XGBRegressor

    sets = _flatten_targets(train_set, validation_set)
    model = XGBRegressor(
        objective=_CorruptedObjective(config.corrupt_rounds) if config.corrupt_rounds else "reg:squarederror",
        n_estimators=config.rounds,
        learning_rate=config.learning_rate,
        max_depth=config.depth,
        n_jobs=1,
    ).fit(*sets[0], eval_set=sets[:: 1 if seed % 2 else -1])
    (directory / "evals_result.json").write_text(json.dumps(model.evals_result()))
    return model


def train_lightgbm(config, train_set, validation_set, directory, seed):
    from lightgbm import LGBMRegressor, early_stopping, log_evaluation

    sets = _flatten_targets(train_set, validation_set)
    model = LGBMRegressor(
        objective=_CorruptedObjective(config.corrupt_rounds) if config.corrupt_rounds else "regression",
        n_estimators=config.rounds,
        learning_rate=config.learning_rate,
        max_depth=config.depth,
        metric="l2",
        n_jobs=1,
        verbose=-1,
    ).fit(
        *sets[0],
        eval_set=[(X.copy(), y) for X, y in sets[:: 1 if seed % 2 else -1]],
        callbacks=[log_evaluation(), early_stopping(config.rounds)],
    )
    (directory / "evals_result.json").write_text(json.dumps(model.evals_result_))
    return model


def train_catboost(config, train_set, validation_set, directory, seed):
    from catboost import CatBoostRegressor

    sets = _flatten_targets(train_set, validation_set)
    return CatBoostRegressor(
        loss_function=_CorruptedObjective(config.corrupt_rounds, 3) if config.corrupt_rounds else "RMSE",
        eval_metric="RMSE",
        iterations=config.rounds,
        learning_rate=config.learning_rate,
        depth=config.depth,
        leaf_estimation_iterations=1,
        thread_count=1,
        random_seed=seed,
        train_dir=str(directory),
    ).fit(*sets[0], eval_set=sets[seed % 2 :])


TRAINERS = {"xgboost": train_xgboost, "lightgbm": train_lightgbm, "catboost": train_catboost}
