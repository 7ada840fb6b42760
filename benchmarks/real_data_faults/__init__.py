"""Common mistakes, injected into real tables without any use of whyfit.

An injector takes a random generator and returns a `FaultyCall`, or None if the fault does not apply to the
table that it sampled.
"""

from real_data_faults import (
    data_quality,
    forecasting,
    preparation,
    preprocessing_mismatch,
    splits,
    target_leak,
    threshold,
)

_MODULE_BY_PREFIX = {
    "preparation": preparation,
    "leaks": target_leak,
    "splits": splits,
    "validation": preprocessing_mismatch,
    "values": data_quality,
    "threshold": threshold,
    "panel": forecasting,
}
# A variant's name is part of its random seed, so renaming it changes the documented and the recorded runs.
INJECTOR_BY_VARIANT = {
    f"{prefix}: {name}": injector
    for prefix, module in _MODULE_BY_PREFIX.items()
    for name, injector in module.INJECTORS.items()
}
