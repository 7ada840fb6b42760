"""Keras, Lightning, the Hugging Face Trainer and skorch.

Each trainer writes its log to `directory`, and returns the object that holds its history, if there is one.
"""

import os
from dataclasses import dataclass, replace

import torch
from torch import nn
from torch.utils.data import DataLoader, StackDataset, TensorDataset

from trainers.data import FEATURE_COUNT, VALIDATION_SIZE

os.environ.setdefault("KERAS_BACKEND", "torch")


@dataclass(frozen=True)
class TrainingConfig:
    train_size: int = 256
    noise_sd: float = 0.5
    hidden_size: int = 0  # of two hidden layers; 0 is a linear model
    optimizer: str = "SGD"
    learning_rate: float = 0.03
    batch_size: int = 64
    epochs: int = 40


def sample_config(code, rng):
    """Return a configuration with the fault `code`, with a perturbed step size and epoch count."""
    base = {
        "overfit": TrainingConfig(
            train_size=64, noise_sd=1, hidden_size=96, optimizer="Adam", learning_rate=5e-3, batch_size=32
        ),
        "still-improving": TrainingConfig(
            train_size=128, hidden_size=32, optimizer="Adam", learning_rate=5e-4, epochs=20
        ),
        "plateau": TrainingConfig(learning_rate=0.06),
        "diverged": TrainingConfig(
            train_size=128, hidden_size=32, learning_rate=rng.choice([2.0, 10.0]), epochs=12
        ),
        "unstable": TrainingConfig(train_size=96, optimizer="Adam", learning_rate=0.8, batch_size=8),
        "not-learning": TrainingConfig(train_size=128, hidden_size=32, learning_rate=1e-6, epochs=20),
        "restarted": TrainingConfig(train_size=128, epochs=15),
    }[code]
    return replace(
        base,
        learning_rate=float(base.learning_rate * rng.uniform(0.8, 1.25)),
        epochs=int(base.epochs * rng.uniform(0.8, 1.25)),
    )


def _build_module(hidden_size):
    """Return a linear model if `hidden_size` is 0, and otherwise an MLP with two hidden layers."""
    if not hidden_size:
        return nn.Linear(FEATURE_COUNT, 1)
    return nn.Sequential(
        nn.Linear(FEATURE_COUNT, hidden_size),
        nn.ReLU(),
        nn.Linear(hidden_size, hidden_size),
        nn.ReLU(),
        nn.Linear(hidden_size, 1),
    )


def train_keras(config, train_set, validation_set, directory, seed):
    import keras

    keras.utils.set_random_seed(seed)
    hidden = [keras.layers.Dense(config.hidden_size, "relu") for _ in range(2 * bool(config.hidden_size))]
    model = keras.Sequential([keras.Input((FEATURE_COUNT,)), *hidden, keras.layers.Dense(1)])
    model.compile(getattr(keras.optimizers, config.optimizer)(config.learning_rate), "mse", metrics=["mae"])
    model.fit(
        *train_set,
        validation_data=validation_set,
        batch_size=config.batch_size,
        validation_batch_size=VALIDATION_SIZE,
        epochs=config.epochs,
        verbose=1 + seed % 2,
        callbacks=[keras.callbacks.CSVLogger(directory / "log.csv", append=True)],
    )
    return model


def train_lightning(config, train_set, validation_set, directory, seed):
    import lightning
    from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
    from lightning.pytorch.loggers import CSVLogger, TensorBoardLogger

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = _build_module(config.hidden_size)

        def training_step(self, batch):
            loss = nn.functional.mse_loss(self.net(batch[0]), batch[1])
            self.log("train_loss", loss, prog_bar=True, on_epoch=True)
            return loss

        def validation_step(self, batch):
            self.log("val_loss", nn.functional.mse_loss(self.net(batch[0]), batch[1]), prog_bar=True)

        def configure_optimizers(self):
            return getattr(torch.optim, config.optimizer)(self.parameters(), config.learning_rate)

    torch.manual_seed(seed)
    train_set, validation_set = (
        TensorDataset(*map(torch.from_numpy, pair)) for pair in (train_set, validation_set)
    )
    # The CSV logger truncates its file, so only event files can record a restart.
    is_csv = seed % 2 and not any(directory.glob("*tfevents*")) and config.epochs > 19
    trainer = lightning.Trainer(
        max_epochs=config.epochs,
        logger=(CSVLogger if is_csv else TensorBoardLogger)(directory, name="", version=""),
        log_every_n_steps=2,
        callbacks=[TQDMProgressBar(), ModelCheckpoint(directory / "checkpoints", monitor="val_loss")],
        enable_model_summary=False,
    )
    model, validation_loader = Model(), DataLoader(validation_set, VALIDATION_SIZE)
    trainer.fit(model, DataLoader(train_set, config.batch_size, shuffle=True), validation_loader)
    trainer.validate(model, validation_loader, ckpt_path="best")


def train_transformers(config, train_set, validation_set, directory, seed):
    from transformers import Trainer, TrainingArguments

    class Model(nn.Module):
        def __init__(self):
            super().__init__()
            self.net = _build_module(config.hidden_size)

        def forward(self, x, labels):
            return {"loss": nn.functional.mse_loss(self.net(x), labels)}

    torch.manual_seed(seed)
    train_set, validation_set = (
        StackDataset(x=torch.from_numpy(X), labels=torch.from_numpy(y))
        for X, y in (train_set, validation_set)
    )
    arguments = TrainingArguments(
        directory / "checkpoints",
        num_train_epochs=config.epochs,
        learning_rate=config.learning_rate,
        optim="sgd" if config.optimizer == "SGD" else "adamw_torch",
        lr_scheduler_type="constant_with_warmup",
        warmup_steps=4,
        max_grad_norm=1e30,
        per_device_train_batch_size=config.batch_size,
        per_device_eval_batch_size=VALIDATION_SIZE,
        logging_steps=2,
        eval_strategy="epoch",
        save_strategy="epoch",
        save_total_limit=1,
        load_best_model_at_end=True,
        report_to=[],
        use_cpu=True,
        seed=seed,
    )
    trainer = Trainer(Model(), arguments, train_dataset=train_set, eval_dataset=validation_set)
    trainer.train()
    trainer.evaluate()
    trainer.state.save_to_json(directory / "trainer_state.json")
    return trainer


def train_skorch(config, train_set, validation_set, directory, seed):
    from skorch import NeuralNetRegressor
    from skorch.dataset import Dataset
    from skorch.helper import predefined_split

    torch.manual_seed(seed)
    net = NeuralNetRegressor(
        _build_module(config.hidden_size),
        optimizer=getattr(torch.optim, config.optimizer),
        lr=config.learning_rate,
        batch_size=config.batch_size,
        max_epochs=config.epochs,
        train_split=predefined_split(Dataset(*validation_set)),
        iterator_train__shuffle=True,
        iterator_valid__batch_size=VALIDATION_SIZE,
    ).fit(*train_set)
    net.save_params(f_history=directory / "history.json")
    return net


TRAINERS = {
    "keras": train_keras,
    "lightning": train_lightning,
    "trainer": train_transformers,
    "skorch": train_skorch,
}
