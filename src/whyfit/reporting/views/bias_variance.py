"""The page of a bias-variance decomposition on real data."""

from whyfit.analysis.bias_variance import BiasVariance
from whyfit.reporting.views.common import describe_data, describe_noise, describe_run
from whyfit.reporting.views.decomposition import build_decomposition_blocks
from whyfit.results.blocks import Page, Paragraph
from whyfit.stats.estimate import format_number

_METHOD_DESCRIPTIONS = {
    "halves": (
        "From {rounds} pairs of fits on disjoint halves, {rows:,} rows each. "
        "With all the rows the variance is usually lower."
    ),
    "bootstrap": (
        "From {rounds} fits on bootstrap samples of {rows:,} rows. These "
        "share one sample, so they understate the variance of flexible models."
    ),
}


def build_page(result: BiasVariance, full: bool) -> Page:
    blocks = [*build_decomposition_blocks(result, result.exact), describe_noise(result.noise_floor)]
    if not result.exact:
        blocks.append(
            Paragraph(
                f"The centre is the fits' {result.centre}. In this loss their scatter "
                "can also help, so its effect has a sign."
            )
        )
    if ensemble := result.ensemble:
        blocks.append(
            Paragraph(
                f"Its {ensemble.members} members each have variance "
                f"{format_number(ensemble.member_variance)} and correlation {ensemble.correlation:.2f}. "
                f"Their diversity saves {format_number(ensemble.diversity)}. More members can't bring the "
                f"variance below {format_number(ensemble.variance_floor)}, or the loss below "
                f"{format_number(ensemble.loss_floor)}."
            )
        )
    method = _METHOD_DESCRIPTIONS[result.method].format(rounds=result.rounds, rows=result.n_train)
    data_summary = describe_data(
        result.data, result.model, f"scored on {result.scheme}", full=full, notes=[method, *result.notes]
    )
    return Page("Bias and variance", [*blocks, data_summary, *describe_run(result.run, full)])
