"""Columns that are derived from the target."""

import numpy as np

from real_data_faults.scenario import Scenario, compute_optimism, sample_item


def _add_leaky_columns(scenario, description, **leaky_columns):
    """Return the call of `scenario` with `leaky_columns` added to its features."""
    table = scenario.table
    X = table.X.assign(**leaky_columns)

    def measure_effects():
        reported_loss = scenario.compute_cv_loss(X, table.y)
        yield compute_optimism(reported_loss, scenario.compute_test_loss(table.X, table.y))
        yield compute_optimism(reported_loss, scenario.compute_cv_loss(table.X, table.y))

    return scenario.build_call(X, table.y, "target-leak", leaky_columns, description, measure_effects)


def _add_label_noise(rng, y, noise_rate):
    """Return `y` with a fraction `noise_rate` of its labels replaced by those of random rows."""
    return y.mask(rng.random(len(y)) < noise_rate, rng.permutation(y))


def inject_second_measurement(rng):
    scenario, noise = Scenario.sample_randomly(rng, ("regression",)), sample_item(rng, (0.02, 0.1, 0.25))
    y, scale = scenario.table.y, sample_item(rng, ("linear", "log"))
    signal = np.log1p(y - y.min()) if scale == "log" else 1.2 * y
    measurement = signal + noise * signal.std() * rng.normal(size=len(y))
    return _add_leaky_columns(scenario, f"{scale}, noise {noise}", reported=measurement)


def inject_binned_target(rng):
    scenario, bin_count = Scenario.sample_randomly(rng, ("regression",)), sample_item(rng, (5, 10))
    bins = np.ceil(bin_count * scenario.table.y.rank(pct=True)).astype(int)
    return _add_leaky_columns(scenario, f"{bin_count} bins", band="band " + bins.astype(str))


def inject_target_summands(rng):
    scenario, concentration = Scenario.sample_randomly(rng, ("regression",)), sample_item(rng, (1, 5))
    y = scenario.table.y
    summand = y * rng.beta(concentration, concentration, len(y))
    description = f"concentration {concentration}"
    return _add_leaky_columns(scenario, description, first_part=summand, second_part=y - summand)


def inject_target_ratio(rng):
    scenario = Scenario.sample_randomly(rng, ("regression",))
    X = scenario.table.X
    positive_columns = [name for name in scenario.select_top_columns(5) if (X[name] > 0).all()]
    if not positive_columns:
        return None
    denominator = sample_item(rng, positive_columns)
    return _add_leaky_columns(scenario, f"per {denominator}", per_unit=scenario.table.y / X[denominator])


def inject_renamed_label(rng):
    scenario = Scenario.sample_randomly(rng, ("binary", "multiclass"))
    noise_rate = sample_item(rng, (0, 0.02, 0.08))
    stage = "stage " + _add_label_noise(rng, scenario.table.y, noise_rate).astype(str)
    return _add_leaky_columns(scenario, f"{noise_rate:.0%} label noise", stage=stage)


def inject_post_event_amount(rng):
    scenario = Scenario.sample_randomly(rng, ("binary",))
    noise_rate, fill_value = sample_item(rng, (0, 0.02, 0.05)), sample_item(rng, (0, np.nan))
    is_positive = _add_label_noise(rng, scenario.table.y, noise_rate) == 1
    amount = np.where(is_positive, rng.lognormal(4, 1.5, len(is_positive)).round(2), fill_value)
    return _add_leaky_columns(scenario, f"otherwise {fill_value}, {noise_rate:.0%} label noise", paid=amount)


INJECTORS = {
    "second measurement": inject_second_measurement,
    "band of the target": inject_binned_target,
    "parts of the target": inject_target_summands,
    "target per unit": inject_target_ratio,
    "later status": inject_renamed_label,
    "amount after the event": inject_post_event_amount,
}
