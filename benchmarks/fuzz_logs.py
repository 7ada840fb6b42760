"""Fuzz a log parser and the diagnosis. Every input must give a result or an `InputError`.

python benchmarks/fuzz_logs.py printed|tables|json [-max_total_time=600]

It needs atheris, and takes libFuzzer's options. An input that takes ten seconds counts as a hang.
"""

import io
import sys
import warnings
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import atheris
import numpy as np
from log_formats import CONSOLE_TEMPLATES, JSON_ORIENTS, TABLE_TEMPLATES, format_log

with atheris.instrument_imports(include=["whyfit.io", "whyfit.diagnosis.logs", "whyfit.checks.training"]):
    from whyfit import InputError, diagnose_log
    from whyfit.checks import TRAINING_PACKAGES, load_checks

    load_checks(TRAINING_PACKAGES)  # imports the checks, so that they are instrumented

JSON_FORMATS = ("json lines", "llama-factory", "trainer state", *JSON_ORIENTS)
SEED_FORMATS_BY_PARSER = {
    "printed": (*CONSOLE_TEMPLATES, "skorch"),
    "tables": [name for name in TABLE_TEMPLATES if name not in JSON_FORMATS],
    "json": JSON_FORMATS,
}
DICTIONARY_TOKENS = (
    *("nan", "inf", "null", "1e308", "-1", "0.0", "[]"),
    *("lr", "grad_norm", "train_runtime", "fold", "valid_0"),
)


def diagnose_bytes(data):
    with suppress(InputError), warnings.catch_warnings():
        warnings.simplefilter("error", RuntimeWarning)
        diagnose_log(io.BytesIO(data)).build_page(full=True)


def main():
    parser_name, *fuzzer_options = sys.argv[1:]
    with TemporaryDirectory() as directory:
        (corpus := Path(directory, "corpus")).mkdir()
        for name in SEED_FORMATS_BY_PARSER[parser_name]:
            for steps in (np.arange(1, 4), np.arange(1, 10)):
                text = format_log(name, steps, np.round(1 / steps, 2), np.round(1 / steps + steps / 10, 2))
                (corpus / f"{name}{len(steps)}").write_bytes(text.encode())
        dictionary = Path(directory, "dictionary")
        dictionary.write_text("".join(f'"{token}"\n' for token in DICTIONARY_TOKENS))
        defaults = ["-max_total_time=600", "-timeout=10", "-max_len=2000", f"-dict={dictionary}"]
        atheris.Setup([sys.argv[0], str(corpus), *defaults, *fuzzer_options], diagnose_bytes)
        atheris.Fuzz()


if __name__ == "__main__":
    main()
