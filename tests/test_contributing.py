"""The example in CONTRIBUTING.md adds a working check with one new file and one line."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import whyfit

ROOT = Path(__file__).parents[1]
SCRIPT = """
import numpy as np, whyfit
from whyfit.cli import run_cli

y = np.arange(200.0) % 17
healthy = whyfit.diagnose_predictions(y, y + 0.1)
assert "negative-predictions" not in [finding.code for finding in healthy.found]
result = whyfit.diagnose_predictions(y, np.where(y == 0, -0.01, y) + 0.5 * np.sin(np.arange(200)) * (y > 0))
print(result.found[0].code, result.found[0].message, result.found[0].advice)
assert "negative values" in result.to_html() and "log link" in str(whyfit.explain("negative-predictions"))
result.save("result.json")
assert run_cli(["show", "result.json", "--fail-on", "negative-predictions"]) == 1
"""


def test_example_check_needs_one_file_and_one_line(tmp_path):
    code_line, module_source = re.findall(
        r"```python\n(.*?)```", (ROOT / "CONTRIBUTING.md").read_text(), re.S
    )
    package = shutil.copytree(Path(whyfit.__file__).parent, tmp_path / "whyfit")
    with (package / "results" / "codes.py").open("a") as codes:
        codes.write(f"    {code_line}")
    (package / "checks" / "model_fit" / "negative_predictions.py").write_text(module_source)

    environment = {**os.environ, "PYTHONPATH": str(tmp_path)}
    process = subprocess.run(
        [sys.executable, "-c", SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )

    assert process.returncode == 0, process.stderr
    assert process.stdout.startswith("negative-predictions The model predicts negative values")
    assert "`row_count` is 12" in process.stdout
