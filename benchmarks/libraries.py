"""Measure how often an injected model fault is detected, for each boosting library and for skorch.

python benchmarks/libraries.py [runs of each variant] [library ...]
"""

import sys
import warnings
from collections import Counter
from itertools import islice
from typing import NamedTuple

import numpy as np
import torch
from catboost import CatBoostClassifier, CatBoostRegressor
from lightgbm import LGBMClassifier, LGBMRegressor
from skorch import NeuralNetClassifier, NeuralNetRegressor
from synthetic_faults.generators import DataGenerator, sample_generator
from synthetic_faults.model_fit import verify_model_fault
from synthetic_faults.sampling import CLASSIFICATION, sample_size
from torch import nn
from xgboost import XGBClassifier, XGBRegressor

import whyfit

MODEL_FIT_CODES = ("not-converged", "over-regularized", "underfit", "overfit")


class Network(nn.Module):
    def __init__(self, inputs, outputs, hidden=32, dropout=0.0):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Linear(inputs, hidden), nn.ReLU(), nn.Dropout(dropout), nn.Linear(hidden, outputs)
        )

    def forward(self, X):
        return self.layers(X)


def make_booster_factory(classes, l2_name, **fixed_params):
    """Return a factory for the (regressor, classifier) `classes` with library-independent parameters."""
    names = {"rounds": "n_estimators", "rate": "learning_rate", "depth": "max_depth", "l2": l2_name}

    def make_booster(task, feature_count, **params):
        return classes[task](**fixed_params, **{names[name]: value for name, value in params.items()})

    return make_booster


def make_network(task, feature_count, **params):
    defaults = {"lr": 0.01, "max_epochs": 20, "batch_size": 64, "optimizer": torch.optim.Adam, "verbose": 0}
    params = defaults | {"module__inputs": feature_count, "train_split": None} | params
    if task == CLASSIFICATION:
        return NeuralNetClassifier(Network, criterion=nn.CrossEntropyLoss, module__outputs=2, **params)
    return NeuralNetRegressor(Network, module__outputs=1, **params)


MODEL_FACTORIES = {
    "lightgbm": make_booster_factory((LGBMRegressor, LGBMClassifier), "lambda_l2", verbose=-1, n_jobs=1),
    "xgboost": make_booster_factory((XGBRegressor, XGBClassifier), "reg_lambda", n_jobs=1),
    "catboost": make_booster_factory(
        (CatBoostRegressor, CatBoostClassifier),
        "l2_leaf_reg",
        verbose=0,
        allow_writing_files=False,
        thread_count=1,
        border_count=32,
    ),
    "skorch": make_network,
}


class Variant(NamedTuple):
    code: str
    generator_params: dict
    model_params: dict
    correction: dict  # the parameters that remove the fault


CURVED, PRODUCT = {"shape": "curved"}, {"shape": "product"}
BOOSTER_DEFAULTS = {"rounds": 60, "rate": 0.1, "depth": 4}
# A variant's index is part of its random seed.
BOOSTER_VARIANTS = {
    "low learning rate": Variant("not-converged", CURVED, BOOSTER_DEFAULTS | {"rate": 0.003}, {"rate": 0.1}),
    "few rounds": Variant("not-converged", CURVED, BOOSTER_DEFAULTS | {"rounds": 4}, {"rounds": 60}),
    "strong L2 penalty": Variant("over-regularized", CURVED, BOOSTER_DEFAULTS | {"l2": 5_000}, {"l2": 1}),
    "depth 1": Variant("underfit", PRODUCT, BOOSTER_DEFAULTS | {"depth": 1}, {"depth": 4}),
    "high learning rate": Variant(
        "overfit", CURVED | {"r2": 0.4}, {"rounds": 100, "rate": 0.6, "depth": 6}, {"rate": 0.05, "depth": 3}
    ),
}
NETWORK_VARIANTS = {
    "low learning rate": Variant("not-converged", CURVED, {"lr": 1e-4}, {"lr": 0.01}),
    "high learning rate": Variant("not-converged", CURVED, {"lr": 2.0}, {"lr": 0.01}),
    "few epochs": Variant("not-converged", CURVED, {"max_epochs": 1}, {"max_epochs": 20}),
    "strong weight decay": Variant(
        "over-regularized", CURVED, {"optimizer__weight_decay": 1.0}, {"optimizer__weight_decay": 0.0}
    ),
    "two hidden units": Variant("underfit", PRODUCT, {"module__hidden": 2}, {"module__hidden": 32}),
    "wide, many epochs": Variant(
        "overfit",
        {"shape": "linear", "r2": 0.4, "feature_count": 20},
        {"module__hidden": 128, "max_epochs": 40},
        {"max_epochs": 3},
    ),
}


def adapt_for_torch(generator, task):
    """Return `generator` with float32 features, and for regression a float32 target column."""

    def sample_rows(row_count):
        X, y = generator.sample_rows(row_count)
        return X.astype(np.float32), y if task == CLASSIFICATION else y.astype(np.float32)[:, None]

    return DataGenerator(sample_rows, generator.train_size)


def inject_fault(rng, library, variant):
    """Return a scenario of `variant` with a model of `library`, or None if it fails its verification."""
    generator_params = {"feature_count": 4, **variant.generator_params}
    generator, task = sample_generator(rng, train_size=sample_size(rng, 300, 1_500), **generator_params)
    model, corrected = (
        MODEL_FACTORIES[library](task, generator_params["feature_count"], **params)
        for params in (variant.model_params, variant.model_params | variant.correction)
    )
    torch.manual_seed(0)
    generator = adapt_for_torch(generator, task) if library == "skorch" else generator
    return verify_model_fault(variant.code, generator, model, corrected)


def find_model_fit_codes(scenario):
    """Return the codes among `MODEL_FIT_CODES` that the diagnosis of `scenario` finds, in its order."""
    diagnosis = whyfit.diagnose(scenario.model, scenario.X, scenario.y, n_jobs=1)
    return [finding.code for finding in diagnosis.found if finding.code in MODEL_FIT_CODES]


def main(run_count, libraries):
    torch.set_num_threads(1)
    for library in libraries:
        totals = Counter()
        variants = NETWORK_VARIANTS if library == "skorch" else BOOSTER_VARIANTS
        for index, (name, variant) in enumerate(variants.items()):
            rngs = (np.random.default_rng([index, seed]) for seed in range(5 * run_count))
            scenarios = filter(None, (inject_fault(rng, library, variant) for rng in rngs))
            runs = [find_model_fit_codes(scenario) for scenario in islice(scenarios, run_count)]
            misses = [codes for codes in runs if codes[:1] != [variant.code]]
            found_count, first_count = sum(variant.code in codes for codes in runs), len(runs) - len(misses)
            totals.update(runs=len(runs), found=found_count, first=first_count)
            summary = f"{library:9} {name:20} found {found_count}, first {first_count}, of {len(runs)}"
            print(summary, *misses, flush=True)
        print(
            f"{library}: found in {totals['found']} of {totals['runs']} runs, and first in {totals['first']}"
        )


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    main(int(sys.argv[1]) if sys.argv[1:] else 10, sys.argv[2:] or MODEL_FACTORIES)
