"""The GALE paper's fourth regressor: two convolutions along the feature vector, with dropout. Written on JAX."""

from math import ceil
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import optax
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from galenb.history import moments

# The paper gives the layers, and none of these sizes. They are small, since there are few subjects to learn from.
FILTERS = (8, 16)  # in the first and the second convolution
WIDTH = 5  # of a filter
BATCH = 32
CHECK_ONE_IN = 5  # training rows, to choose the epoch
LONG = 256  # a longer vector is read at every other position, which keeps the last layer small
GAIN = 8  # the last layer's inputs are scaled to about this length, so that one learning rate suits every width
ADAM = optax.adam(learning_rate=2e-3)

Network = list[tuple[jax.Array, jax.Array]]  # each layer's weights and biases


class ConvNet(RegressorMixin, BaseEstimator):
    """Convolution, ReLU, convolution, ReLU, max-pool, dropout, then one linear output for each score.

    Scores may have gaps. A fifth of the training rows is set aside, and each score is predicted by the network as it
    stood after that score's best epoch there.
    """

    learns_scores_together = True  # so `compare_vectors` gives it all of them at once

    def __init__(self, epochs: int = 30, dropout: float = 0.3, random_state: int = 0) -> None:
        self.epochs = epochs
        self.dropout = dropout
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "ConvNet":
        X = validate_data(self, X, dtype=np.float32)
        y = np.asarray(y, float)
        self.mean_, scale = moments(y)
        self.scale_ = np.where(np.isfinite(scale), scale, 1.0)
        Y = ((y - self.mean_) / self.scale_).reshape(len(X), -1).astype(np.float32)

        rng = np.random.default_rng(self.random_state)
        check, train = np.split(rng.permutation(len(X)), [max(1, len(X) // CHECK_ONE_IN)])
        n_pooled = FILTERS[1] * ceil(X.shape[1] / (2 * _stride(X) ** 2))
        network = _untrained(n_pooled, Y.shape[1], rng)
        state = ADAM.init(network)

        self.networks_ = [network]
        errors = [np.nansum(Y[check] ** 2, axis=0)]  # the untrained network predicts the mean
        for _ in range(self.epochs):
            batches = np.resize(rng.permutation(train), (ceil(len(train) / BATCH), BATCH))
            for rows in batches:
                kept = rng.random((BATCH, n_pooled), np.float32) >= self.dropout
                network, state = _step(network, state, X[rows], Y[rows], kept / np.float32(1 - self.dropout))
            self.networks_.append(network)
            errors.append(np.nansum((np.asarray(_forward(network, X[check])) - Y[check]) ** 2, axis=0))
        self.epochs_ = np.argmin(errors, axis=0)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        columns = [np.asarray(_forward(self.networks_[epoch], X))[:, k] for k, epoch in enumerate(self.epochs_)]
        standardised = np.column_stack(columns).reshape(len(X), *np.shape(self.mean_))
        return self.mean_ + self.scale_ * standardised


def _untrained(n_pooled: int, n_scores: int, rng: np.random.Generator) -> Network:
    """Random filters of the size that suits a ReLU (He et al., 2015), and a last layer of zeros."""
    layers = []
    for n_in, n_out in ((1, FILTERS[0]), FILTERS):
        layers.append(rng.normal(0, np.sqrt(2 / WIDTH / n_in), (WIDTH, n_in, n_out)))
    layers.append(np.zeros((n_pooled, n_scores)))
    return [(jnp.float32(weights), jnp.zeros(weights.shape[-1], jnp.float32)) for weights in layers]


def _stride(X: np.ndarray | jax.Array) -> int:
    return 2 if X.shape[1] > LONG else 1


@jax.jit
def _forward(network: Network, X: jax.Array, dropout_mask: jax.Array | float = 1.0) -> jax.Array:
    *convolutions, (weights, bias) = network
    H = X[..., None]  # (rows, positions, channels)
    for kernel, offset in convolutions:
        H = jax.lax.conv_general_dilated(H, kernel, (_stride(X),), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))
        H = jax.nn.relu(H + offset)
    H = jnp.pad(H, ((0, 0), (0, H.shape[1] % 2), (0, 0)))  # to an even number of positions
    pooled = jnp.maximum(H[:, ::2], H[:, 1::2]).reshape(len(X), -1)
    return (pooled * dropout_mask) @ weights * (GAIN / pooled.shape[1] ** 0.5) + bias


@jax.jit
def _step(network: Network, state: Any, X: jax.Array, Y: jax.Array, dropout_mask: jax.Array) -> tuple[Network, Any]:
    def loss(network: Network) -> jax.Array:
        misses = _forward(network, X, dropout_mask) - jnp.nan_to_num(Y)
        return jnp.mean(~jnp.isnan(Y) * misses**2)

    updates, state = ADAM.update(jax.grad(loss)(network), state)
    return optax.apply_updates(network, updates), state
