"""Measure the wall time of calls on one core and on all, each in a new process, so the pool starts cold."""

import subprocess
import sys
import time

CALLS = {
    "diagnose, ridge": "whyfit.diagnose(whyfit.preset('linear', 'regression'), X, y, n_jobs=n_jobs)",
    "diagnose, boosting": "whyfit.diagnose(whyfit.preset('boosting', 'regression'), X, y, n_jobs=n_jobs)",
    "learning curve, forest": "whyfit.learning_curve(RandomForestRegressor(30), X, y, n_jobs=n_jobs)",
    "learning curve, network": "whyfit.learning_curve(MLPRegressor(max_iter=60), X, y, n_jobs=n_jobs)",
    "a budget of 3 s": "whyfit.diagnose(MLPRegressor(), X, y, budget=3, n_jobs=n_jobs)",
}
SETUP = """
import whyfit
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPRegressor
X, y = make_friedman1(2000, noise=1, random_state=0)
"""

if __name__ == "__main__":
    for name, call in CALLS.items():
        seconds = []
        for n_jobs in (1, -1):
            start_time = time.perf_counter()
            subprocess.run([sys.executable, "-c", f"{SETUP}\nn_jobs = {n_jobs}\n{call}"], check=True)
            seconds.append(time.perf_counter() - start_time)
        print(f"{name:26} one core {seconds[0]:5.1f} s   all {seconds[1]:5.1f} s", flush=True)
