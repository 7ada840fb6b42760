"""CatBoost's console output, and the files in its `catboost_info` directory."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from whyfit.errors import UnreadableFileError
from whyfit.io.logs.training_log import ScalarSeries, TrainingLog


def merge_split_logs(logs_by_split: Mapping[str, TrainingLog]) -> TrainingLog:
    """Return one log whose series names are prefixed with their split, except those of a sole test set."""
    has_one_test_set = len(logs_by_split.keys() - {"learn"}) == 1
    merged = {
        name if split == "test" and has_one_test_set else f"{split}/{name}": replace(
            series, role="train" if split == "learn" else "validation"
        )
        for split, log in logs_by_split.items()
        for name, series in log.series.items()
    }
    return TrainingLog(merged, "CatBoost's files", is_boosting=True)


def annotate_console_log(log: TrainingLog) -> TrainingLog:
    """Return `log` with the direction taken from its `best` series: CatBoost prints no metric name."""
    best = log.series["best"].values if "best" in log.series else np.zeros(1)
    higher_is_better = None if best[0] == best[-1] else bool(best[-1] > best[0])
    annotated = {
        name: replace(series, higher_is_better=higher_is_better) for name, series in log.series.items()
    }
    return replace(log, series=annotated, is_boosting=True)


def parse_training_json(data: Mapping[str, Any]) -> TrainingLog:
    """Return the log in `data`, the decoded contents of `catboost_training.json`."""
    try:
        return merge_split_logs(
            {
                split: _parse_split(data["iterations"], split, data["meta"][f"{prefix}_metrics"])
                for prefix in ("test", "learn")
                for split in data["meta"][f"{prefix}_sets"]
            }
        )
    except (KeyError, TypeError, AttributeError, OverflowError):
        raise UnreadableFileError("it is not as CatBoost writes it") from None


def _parse_split(rows: list[dict[str, Any]], split: str, metrics: list[dict[str, str]]) -> TrainingLog:
    """Return a log with one series for each of `metrics` on `split`, from CatBoost's per-iteration `rows`."""
    series = {}
    for index, metric in enumerate(metrics):
        # Between multiples of `metric_period` a row holds fewer metrics, and doesn't say which.
        if points := [
            (row["iteration"], row[split][index]) for row in rows if len(row.get(split, ())) == len(metrics)
        ]:
            steps, values = np.array(points, dtype=float).reshape(-1, 2).T
            series[str(metric["name"])] = ScalarSeries(
                {"iteration": steps}, values, higher_is_better=metric["best_value"] == "Max"
            )
    return TrainingLog(series)
