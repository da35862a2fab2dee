"""Soft steps: columns from which a linear regression can build a smooth curve.

A weighted sum of an input's three steps can rise and then level off, or stay flat and then fall. So the regression
finds the shape of each input's effect, and not only its slope.
"""

import numpy as np

# Both were chosen by trial, and a saved model depends on them.
KNOTS = np.array([-1.0, 0.0, 1.0])  # the standard deviations at which the steps rise
STEEPNESS = 1.5


def steps(Z: np.ndarray) -> np.ndarray:
    """(rows, 3 × inputs): for each standardised input, a smooth rise from -1 to 1 at each knot."""
    from_knots = Z[:, :, None] - KNOTS
    return np.tanh(STEEPNESS * from_knots).reshape(len(Z), Z.shape[1] * len(KNOTS))
