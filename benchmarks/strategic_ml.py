"""Fitting for everyone under an L2 cost, against the package strategic-ml."""

import logging
import warnings
from functools import partial
from itertools import product

import numpy as np
from sklearn.linear_model import LogisticRegression

import gameproof as gp
from benchmarks.accuracy import serm_parts
from benchmarks.harness import duration, peer, timed, times

GAIN = 2  # strategic-ml allows no other
EPOCHS = (1, 2, 4, 8, 16, 32, 64)
RATES = (0.03, 0.1, 0.3)
SLACK = 0.005


def gamed_accuracy(w, b, X, y):
    return float(np.mean((X @ w + b + GAIN * np.linalg.norm(w) > 0) == (y == 1)))


def train_peer(X, y, batch, rate, epochs):
    """The recipe of strategic-ml's README with Adam, less logging, validation and checkpoints."""
    sml, torch, lightning = peer("strategic_ml"), peer("torch"), peer("pytorch_lightning")
    logging.getLogger("pytorch_lightning").setLevel(logging.ERROR)
    torch.manual_seed(0)
    tensors = torch.tensor(X, dtype=torch.float32), torch.tensor(y[:, None], dtype=torch.float32)
    if batch < len(X):
        dataset = torch.utils.data.TensorDataset(*tensors)
        loader = torch.utils.data.DataLoader(dataset, batch_size=batch, shuffle=True)
    else:
        loader = torch.utils.data.DataLoader([tensors], batch_size=None)
    model = sml.LinearModel(X.shape[1])
    delta = sml.LinearStrategicDelta(cost=sml.CostNormL2(dim=1), strategic_model=model)
    suit = sml.ModelSuit(
        model=model,
        delta=delta,
        loss_fn=sml.StrategicHingeLoss(model, delta),
        train_loader=loader,
        validation_loader=loader,
        test_loader=loader,
        training_params={"optimizer_class": torch.optim.Adam, "optimizer_params": {"lr": rate}},
    )
    with warnings.catch_warnings(action="ignore"):
        lightning.Trainer(
            max_epochs=epochs,
            accelerator="cpu",
            limit_val_batches=0,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        ).fit(suit)
    w, b = model.get_weight_and_bias()
    return w.numpy()[0], b.item()


def tune_peer(parts, batch, target):
    """The fewest epochs, and a rate, that reach `target` on the validation part; else the best."""
    tried = {}
    for epochs, rate in product(EPOCHS, RATES):
        fitted = train_peer(*parts["train"], batch, rate, epochs)
        tried[rate, epochs] = gamed_accuracy(*fitted, *parts["validation"])
        if tried[rate, epochs] >= target:
            break
    return max(tried, key=tried.get)


def run(settings):
    """Fit time on split 0 of serm/spam, and test accuracy when everyone games.

    strategic-ml stops at the fewest epochs that come within 0.005 of gameproof's validation
    accuracy, at the best of three learning rates. That search is not counted in its time.
    """
    parts = serm_parts(settings, "spam", 0)
    X, y = parts["train"]
    threat = gp.Threat(gp.NormCost(2), favorable=1, gain=GAIN, who="everyone", stakes="equal")

    def train(estimator):
        estimator.fit(X, y)
        return estimator.coef_[0], estimator.intercept_[0]

    seconds, ours = timed(partial(train, gp.StrategicLogisticRegression(threat)))
    results = {
        "gameproof": (seconds, ours),
        "scikit-learn, ignoring gaming": timed(partial(train, LogisticRegression())),
    }
    target = gamed_accuracy(*ours, *parts["validation"]) - SLACK
    for batch in 128, len(X):
        rate, epochs = tune_peer(parts, batch, target)
        name = f"strategic-ml, batch {batch}, rate {rate}, epochs {epochs}"
        results[name] = timed(partial(train_peer, X, y, batch, rate, epochs))
    for name, (taken, fitted) in results.items():
        yield {
            "learner": name,
            "accuracy": gamed_accuracy(*fitted, *parts["test"]),
            "time": duration(taken),
            "time / gameproof": times(taken / seconds),
        }
