"""Diagnose a small convolutional network on scikit-learn's digits, with each of three faults."""

import numpy as np
import torch
from sklearn.datasets import load_digits
from skorch import NeuralNetClassifier
from torch import nn

import whyfit


class ConvolutionalNetwork(nn.Module):
    def __init__(self, filters=8, dropout=0.1):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, filters, 3, padding=1),
            nn.ReLU(),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Dropout(dropout),
            nn.Linear(16 * filters, 10),
        )

    def forward(self, X):
        return self.layers(X)


def make_network(**params):
    defaults = {
        "optimizer": torch.optim.Adam,
        "lr": 0.02,
        "max_epochs": 15,
        "train_split": None,
        "verbose": 0,
    }
    return NeuralNetClassifier(ConvolutionalNetwork, criterion=nn.CrossEntropyLoss, **defaults | params)


if __name__ == "__main__":
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    X, y = (digits.images[order, None] / 16).astype(np.float32), digits.target[order]
    runs = {
        "learning rate too high": (make_network(lr=1.0), len(y)),
        "too few epochs": (make_network(lr=1e-3, max_epochs=2), len(y)),
        "too few rows": (make_network(max_epochs=40), 200),
    }
    for name, (model, row_count) in runs.items():
        print(
            f"\n{name.upper()}\n{whyfit.diagnose(model, X[:row_count], y[:row_count], cv=3, n_jobs=1)}",
            flush=True,
        )
