"""Generated scenarios with known faults, and healthy ones.

A builder takes a random generator and returns a `Scenario`. It verifies its fault with plain scikit-learn
refits, and returns None if the effect in that sample is too small.
"""

from synthetic_faults import error_analysis, healthy_evaluation, healthy_fit, leakage, model_fit, shift

_MODULE_BY_PREFIX = {
    "errors": error_analysis,
    "fit": model_fit,
    "healthy_evaluation": healthy_evaluation,
    "healthy_fit": healthy_fit,
    "leaks": leakage,
    "shifts": shift,
}
# A variant's name is part of its random seed, so renaming it changes the documented and the recorded runs.
BUILDER_BY_VARIANT = {
    f"{prefix}: {name}": builder
    for prefix, module in _MODULE_BY_PREFIX.items()
    for name, builder in module.BUILDERS.items()
}
