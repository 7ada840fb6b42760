"""`whyfit.simulate`: refitting on independent samples from a known true function."""

import math
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from whyfit.analysis.batching import MAX_BATCH_VALUES, make_all_fits_failed_error, validate_integer
from whyfit.analysis.decomposition import (
    DecompositionSweep,
    LossComponents,
    PointwiseDecomposition,
    Simulation,
    find_lowest_loss_index,
)
from whyfit.analysis.parameter_sweep import build_parameter_sweep
from whyfit.analysis.simulation.data_generator import DataGenerator, coerce_eval_inputs
from whyfit.arrays import Estimator, FloatArray
from whyfit.errors import InputError
from whyfit.estimators.composition import get_model_name
from whyfit.estimators.fitting import infer_estimator_task, prepare_for_refit
from whyfit.evaluation.cross_validator import build_executor
from whyfit.evaluation.options import Options, document_options
from whyfit.execution.job import FitJob
from whyfit.stats.estimate import Estimate
from whyfit.stats.intervals import make_t_interval

DEFAULT_EVALUATION_ROWS = 500
JACKKNIFE_BLOCK_COUNT = 40  # blocks of rounds
MAX_PLOTTED_FITS = 20


@document_options
def simulate(
    model: Estimator,
    truth: Callable[[Any], Any],
    sample_x: Callable[[np.random.Generator, int], Any],
    noise_sd: float | Callable[[Any], Any] | None = None,
    n_train: int = 100,
    rounds: int = 200,
    eval_x: Any = None,
    *,
    param_name: str | None = None,
    param_range: Iterable[Any] | None = None,
    n_jobs: int | None = -1,
    progress: bool | None = None,
    random_state: int = 0,
    shortcuts: bool = True,
) -> Simulation:
    """Decompose the squared error of `model` into bias², variance and noise, on a known true function.

    For a classifier the loss is the Brier score.

    Parameters
    ----------
    model
        Any scikit-learn-compatible regressor or classifier. Only clones of it are fitted.
    truth
        `truth(X)` returns the target's mean or, for a classifier, the probability of class 1.
    sample_x
        `sample_x(rng, n)` draws `n` inputs.
    noise_sd
        For a regressor, the standard deviation of the noise: a number, or a function of `X`.
    n_train, rounds
        The number of rows in each training set, and the number of training sets.
    eval_x
        The inputs at which the fits are evaluated. By default a new sample.
    param_name, param_range
        A hyperparameter and its values, to decompose the loss at each.

    Returns
    -------
    Simulation
        `loss`, `bias2`, `variance` and `noise`, each with a 95% interval. `along_x()` has them by input.

    Examples
    --------
    >>> from sklearn.linear_model import LinearRegression
    >>> result = simulate(LinearRegression(), np.square, lambda rng, n: rng.uniform(-1, 1, n), noise_sd=0.1)
    >>> round(result.bias2.value, 1)  # the best linear fit to this parabola leaves 4/45
    0.1
    """
    executor = build_executor(Options.from_arguments(locals()))
    model, _ = prepare_for_refit(model)  # a simulation refits by definition, which needs no note
    is_classifier = infer_estimator_task(model) == "classification"
    if not (callable(truth) and callable(sample_x)):
        raise InputError("truth and sample_x must be functions: truth(X) and sample_x(rng, n).")
    if is_classifier != (noise_sd is None):
        raise InputError("Give noise_sd for a regressor, and none for a classifier, whose truth sets it.")
    n_train = validate_integer("n_train", n_train, 1, 10**8)
    rounds = validate_integer("rounds", rounds, 3, 10**6)
    generator = DataGenerator(truth, sample_x, noise_sd)
    sweep = build_parameter_sweep(model, param_name, param_range)
    eval_rng, input_rng, train_noise_rng, test_noise_rng = np.random.default_rng(executor.random_state).spawn(
        4
    )
    X_eval = generator.sample_inputs(eval_rng, DEFAULT_EVALUATION_ROWS if eval_x is None else n_train)
    X_eval = X_eval if eval_x is None else coerce_eval_inputs(X_eval, eval_x)
    mean, sd = generator.compute_target_moments(X_eval)
    eval_rows = np.arange(len(X_eval))
    accumulators = [_FitAccumulator(mean, sd**2, min(rounds, JACKKNIFE_BLOCK_COUNT)) for _ in sweep.models]

    values_per_round = n_train * (X_eval.size // len(X_eval) + 2) + len(X_eval) * (len(accumulators) + 4)
    batch_size = max(MAX_BATCH_VALUES // values_per_round // 4, 1)
    for start in range(0, rounds, batch_size):
        input_sets = [generator.sample_inputs(input_rng, n_train) for _ in range(rounds)[start:][:batch_size]]
        dataset = generator.build_dataset(train_noise_rng, [X_eval, *input_sets])
        train_sets = np.arange(len(X_eval), len(dataset)).reshape(-1, n_train)
        jobs = [FitJob(variant, rows, (eval_rows,)) for rows in train_sets for variant in sweep.models]
        results = iter(executor.run_jobs(dataset, jobs, "Fitting fresh samples", use_cache=False))
        means = np.broadcast_to(mean, (len(train_sets), len(mean)))
        for y_test in generator.sample_targets(test_noise_rng, means, sd):
            for accumulator in accumulators:
                for output in next(results).predictions:  # a failed fit has none
                    accumulator.add_fit(
                        output.get_probabilities(2)[:, 1] if is_classifier else output.value, y_test
                    )

    by_model = [
        accumulator.estimate_components(eval_x is None) if len(accumulator.test_losses) > 2 else None
        for accumulator in accumulators
    ]
    best_index = find_lowest_loss_index(by_model)
    if (components := by_model[best_index]) is None:
        raise make_all_fits_failed_error(executor)
    best, x = accumulators[best_index], np.asarray(X_eval).ravel()
    is_scalar_input = len(x) == len(X_eval) and x.dtype.kind in "iuf"
    return Simulation(
        **vars(components),
        loss_name="Brier score" if is_classifier else "MSE",
        model=get_model_name(model),
        rounds=rounds,
        n_train=n_train,
        sweep=DecompositionSweep(param_name, sweep.values, tuple(by_model), best_index)
        if param_name
        else None,
        run=executor.summarize_run(),
        measured=best.estimate_test_loss(),
        along=PointwiseDecomposition(
            _to_float_tuple(x) if is_scalar_input else None,
            *map(_to_float_tuple, (mean, *best.compute_pointwise(), best.noise)),
        ),
        fits=tuple(map(_to_float_tuple, best.first_fits)),
    )


def _to_float_tuple(values: FloatArray) -> tuple[float, ...]:
    return tuple(values.astype(float).tolist())


class _FitAccumulator:
    """Running sums of one model's predictions by block of rounds, in constant memory."""

    def __init__(self, true_mean: FloatArray, noise: FloatArray, block_count: int) -> None:
        self.true_mean, self.noise = true_mean, noise
        self.counts = np.zeros((block_count, 1))
        # Of deviations from the first fit, so that a large bias costs the variance no precision.
        self.sums, self.squares = np.zeros((2, block_count, len(true_mean)))
        self.first_fits: list[FloatArray] = []
        self.test_losses: list[float] = []

    def add_fit(self, y_pred: FloatArray, y_test: FloatArray) -> None:
        """Accumulate one fit's predictions `y_pred`, and their squared error on the noisy `y_test`."""
        if len(self.first_fits) < MAX_PLOTTED_FITS:
            self.first_fits.append(y_pred.copy())
        block = len(self.test_losses) % len(self.counts)
        deviations, errors = y_pred - self.first_fits[0], y_pred - y_test
        self.counts[block] += 1
        self.sums[block] += deviations
        self.squares[block] += deviations**2
        self.test_losses.append(float(errors @ errors) / len(errors))

    def compute_pointwise(self, jackknife: bool = False) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the mean fit, bias² and variance at each input; with `jackknife`, per omitted block."""
        is_used = self.counts[:, 0] > 0
        count, sums, squares = (
            blocks.sum(axis=0) - (blocks[is_used] if jackknife else 0)
            for blocks in (self.counts, self.sums, self.squares)
        )
        mean = self.first_fits[0] + sums / count
        variance = np.maximum(squares - sums**2 / count, 0) / (count - 1)
        # The mean of finitely many fits has a sampling variance of variance / count, which is no bias.
        return mean, (mean - self.true_mean) ** 2 - variance / count, variance

    def estimate_components(self, has_sampled_inputs: bool) -> LossComponents:
        """Return the mean components, with intervals that cover the rounds and any sampling of the inputs."""
        by_block = np.array([values.mean(axis=1) for values in self.compute_pointwise(jackknife=True)[1:]])
        by_input = np.array([*self.compute_pointwise()[1:], self.noise])
        means, degrees_of_freedom = np.maximum(by_input.mean(axis=1), 0), by_block.shape[1] - 1

        def estimate_sum(*, bias2: int = 0, variance: int = 0, noise: int = 0) -> Estimate:
            """Return the sum of the components whose argument is 1."""
            weights = np.array([bias2, variance, noise])
            round_variance = degrees_of_freedom * np.var(weights[:2] @ by_block)
            input_variance = has_sampled_inputs * np.var(weights @ by_input) / len(self.noise)
            se = math.sqrt(round_variance + input_variance)
            estimate = make_t_interval(float(weights @ means), se, degrees_of_freedom)
            return Estimate(estimate.value, max(estimate.low, 0.0), estimate.high)

        return LossComponents(
            loss=estimate_sum(bias2=1, variance=1, noise=1),
            variance=estimate_sum(variance=1),
            bias2_plus_noise=estimate_sum(bias2=1, noise=1),
            bias2=estimate_sum(bias2=1),
            noise=estimate_sum(noise=1),
        )

    def estimate_test_loss(self) -> Estimate:
        """Return the fits' mean squared error on new noisy targets, with a t interval."""
        losses = np.array(self.test_losses)
        se = float(losses.std(ddof=1)) / len(losses) ** 0.5
        return make_t_interval(float(losses.mean()), se, len(losses) - 1)
