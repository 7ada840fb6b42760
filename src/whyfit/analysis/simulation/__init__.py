"""The bias-variance decomposition on simulated data, where the true function is known."""

from whyfit.analysis.decomposition import Simulation
from whyfit.analysis.simulation.monte_carlo import simulate

__all__ = ["Simulation", "simulate"]
