"""scikit-learn's multi-layer perceptron."""

import numpy as np
from sklearn.base import BaseEstimator

from gameproof._util.errors import NotExact
from gameproof.data.table import Table
from gameproof.models.adapter import ClassifierAdapter, require_one_output
from gameproof.models.form import Inputs, Linear, Score
from gameproof.models.network import Network
from gameproof.models.registry import register


class _Perceptron(ClassifierAdapter):
    def score(self, model: BaseEstimator, X: Inputs) -> Score:
        require_one_output(model.n_outputs_)
        if model.activation not in ("relu", "identity") or model.out_activation_ != "logistic":
            raise NotExact(f"its units are {model.activation}, and not ReLU")
        weights = [np.asarray(layer, np.float64) for layer in model.coefs_]
        biases = [np.asarray(layer, np.float64) for layer in model.intercepts_]
        while model.activation == "identity" and len(weights) > 1:
            biases[:2] = [biases[0] @ weights[1] + biases[1]]
            weights[:2] = [weights[0] @ weights[1]]
        chances = model.predict_proba(X)[:, 1]
        network = Network(weights, biases, chances.dtype)
        # A guard against misreading the library.
        if not np.allclose(network.chances(network.scores(Table.of(X))), chances, 0, 1e-3):
            raise NotExact("its layers, as read, do not give its own predictions")
        if len(weights) > 1:
            return network
        return Linear(weights[0][:, 0], float(biases[0][0]), {}, network.chances)


register(_Perceptron(), "sklearn", "MLPClassifier")
