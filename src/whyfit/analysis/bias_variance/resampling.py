"""Resampling one training set. Groups and blocks of time are drawn whole."""

import numpy as np

from whyfit.arrays import IndexArray
from whyfit.errors import InputError
from whyfit.evaluation.cross_validator import CrossValidator

# A class with fewer rows is stratified, since chance could leave a training set without it.
MIN_UNSTRATIFIED_CLASS_ROWS = 20


class TrainingSetSampler:
    """Draws halves and bootstrap samples of `rows`, by the sampling units of the validator's design."""

    def __init__(self, validator: CrossValidator, rows: IndexArray, rng: np.random.Generator) -> None:
        self.rows, self.rng = rows, rng
        self.is_independent = validator.design.is_independent
        self.units = np.unique(validator.design.get_sampling_units(rows), return_inverse=True)[1]
        self.unit_count = int(self.units.max()) + 1
        if self.unit_count < 2:
            raise InputError("Measuring variance needs two or more groups or moments in every training set.")
        self.rare_class_indices: list[IndexArray] = []
        if validator.problem.task == "classification" and self.is_independent:
            y = validator.problem.y[rows]
            self.rare_class_indices = [
                np.flatnonzero(y == code)
                for code, count in enumerate(np.bincount(y))
                if 0 < count < MIN_UNSTRATIFIED_CLASS_ROWS
            ]

    def draw_halves(self) -> tuple[IndexArray, IndexArray]:
        """Return a random partition of the rows into two halves, which are independent samples."""
        is_first = (self.rng.permutation(self.unit_count) % 2 == 0)[self.units]
        for indices in self.rare_class_indices:
            is_first[indices] = (self.rng.permutation(len(indices)) + self.rng.integers(2)) % 2 == 0
        return self.rows[is_first], self.rows[~is_first]

    def draw_bootstrap(self) -> IndexArray:
        """Return a sample of the rows with replacement."""
        drawn_units = self.rng.integers(self.unit_count, size=self.unit_count)
        if self.is_independent and not self.rare_class_indices:
            return self.rows.take(drawn_units)
        repeats = np.bincount(drawn_units, minlength=self.unit_count)[self.units]
        for indices in self.rare_class_indices:
            repeats[indices] = self.rng.multinomial(len(indices), np.full(len(indices), 1 / len(indices)))
        return np.repeat(self.rows, repeats)
