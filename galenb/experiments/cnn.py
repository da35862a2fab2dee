"""The GALE paper's fourth regressor: two convolutions along the feature vector, with dropout. Written on JAX."""

import jax
import jax.numpy as jnp
import numpy as np
from jax.example_libraries import optimizers
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

FILTERS, WIDTH, BATCH = (8, 16), 5, 32
_begin, _update, _current = optimizers.adam(2e-3)


class CNNRegressor(RegressorMixin, BaseEstimator):
    """Convolution, ReLU, convolution, ReLU, max-pool, dropout, then one linear output per target.

    Targets may have gaps. A fifth of the training rows is set aside, and each target is predicted by the network
    as it stood after that target's best epoch there.
    """

    def __init__(self, epochs: int = 30, dropout: float = 0.3, random_state: int = 0) -> None:
        self.epochs = epochs
        self.dropout = dropout
        self.random_state = random_state

    def fit(self, X: np.ndarray, y: np.ndarray) -> "CNNRegressor":
        X, y = validate_data(self, X, dtype=np.float32), np.asarray(y, float)
        self.mean_, self.scale_ = np.nanmean(y, axis=0), np.nanstd(y, axis=0) + 1e-12
        Y = ((y - self.mean_) / self.scale_).reshape(len(X), -1).astype(np.float32)
        rng = np.random.default_rng(self.random_state)
        check, train = np.split(rng.permutation(len(X)), [max(1, len(X) // 5)])
        flat = FILTERS[1] * -(-X.shape[1] // (2 * _stride(X) ** 2))
        first, second = (rng.normal(0, np.sqrt(2 / WIDTH / a), (WIDTH, a, b)) for a, b in ((1, FILTERS[0]), FILTERS))
        layers = [first, second, np.zeros((flat, Y.shape[1]))]
        state = _begin([(jnp.float32(w), jnp.zeros(w.shape[-1], jnp.float32)) for w in layers])
        self.networks_, errors, step = [_current(state)], [np.nansum(Y[check] ** 2, axis=0)], 0
        for _ in range(self.epochs):
            for rows in np.resize(rng.permutation(train), (-(-len(train) // BATCH), BATCH)):
                keep = (rng.random((BATCH, flat), np.float32) >= self.dropout) / np.float32(1 - self.dropout)
                state, step = _train(np.float32(step), state, X[rows], Y[rows], keep), step + 1
            self.networks_.append(_current(state))
            errors.append(np.nansum((np.asarray(_forward(self.networks_[-1], X[check])) - Y[check]) ** 2, axis=0))
        self.epochs_ = np.argmin(errors, axis=0)
        return self

    def predict(self, X: np.ndarray) -> np.ndarray:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=np.float32, reset=False)
        columns = [np.asarray(_forward(self.networks_[epoch], X))[:, k] for k, epoch in enumerate(self.epochs_)]
        return np.column_stack(columns).reshape(len(X), *np.shape(self.mean_)) * self.scale_ + self.mean_


def _stride(X: np.ndarray | jax.Array) -> int:
    """Long vectors are read at every other position, which keeps the last layer small."""
    return 2 if X.shape[1] > 256 else 1


@jax.jit
def _forward(network: list, X: jax.Array, keep: jax.Array | float = 1.0) -> jax.Array:
    *convolutions, (weights, bias) = network
    H = X[..., None]  # (rows, positions, channels)
    for kernel, offset in convolutions:
        H = jax.lax.conv_general_dilated(H, kernel, (_stride(X),), "SAME", dimension_numbers=("NWC", "WIO", "NWC"))
        H = jax.nn.relu(H + offset)
    H = jnp.pad(H, ((0, 0), (0, H.shape[1] % 2), (0, 0)))
    H = jnp.maximum(H[:, ::2], H[:, 1::2]).reshape(len(X), -1)
    return (H * keep) @ weights * (8 / H.shape[1] ** 0.5) + bias  # one learning rate then suits every width


@jax.jit
def _train(step: int, state: optimizers.OptimizerState, X: jax.Array, Y: jax.Array, keep: jax.Array) -> object:
    def loss(network: list) -> jax.Array:
        return jnp.mean(~jnp.isnan(Y) * (_forward(network, X, keep) - jnp.nan_to_num(Y)) ** 2)

    return _update(step, jax.grad(loss)(_current(state)), state)
