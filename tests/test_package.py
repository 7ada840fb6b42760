"""A built wheel, and a git URL, install and run outside the checkout."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
DEMO_SCRIPT = (
    "import sys, whyfit.cli; assert 'installed' in whyfit.__file__; "
    "sys.exit(whyfit.cli.run_cli(['demo', '--html', 'd.html']))"
)


def run_pip(*arguments):
    subprocess.run(
        [sys.executable, "-m", "pip", *map(str, arguments), "--quiet", "--no-deps", "--no-build-isolation"],
        check=True,
    )


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_installed_package_runs_the_demo(source, tmp_path):
    if source == "git" and not (shutil.which("git") and (ROOT / ".git").exists()):
        pytest.skip("not a git checkout")
    if source == "wheel":
        run_pip("wheel", ROOT, "--wheel-dir", tmp_path)
    run_pip(
        "install", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"), "--target", tmp_path / "installed"
    )
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "installed")}
    process = subprocess.run(
        [sys.executable, "-c", DEMO_SCRIPT], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert "overfits" in process.stdout and "<svg" in (tmp_path / "d.html").read_text()
    assert (tmp_path / "installed" / "whyfit" / "py.typed").exists()
