"""The Forecaster's three models, and their average. Unlike models err in unlike ways, so some of their errors cancel.

- The *line* corrects the Kalman filter's forecast by ridge regression, and levels off at the score's limits.
- The *curve* is a ridge regression too, with soft steps that let it bend with time and with each input.
- The *trees* split the subjects into groups by several inputs at once, and forecast each group's mean change.

Each is also fitted without each fold of subjects. Its forecasts for those subjects set its share in the average.
"""

from itertools import product
from typing import Any

import numpy as np

from galenb.history import moments
from galenb.trajectory import inputs, pairs, ridge, trees
from galenb.trajectory.known import Known
from galenb.trajectory.pairs import Pairs
from galenb.trajectory.steps import steps

# All were chosen by trial. Larger columns need smaller coefficients, so a weight eases a block's penalty.
CLOCK_WEIGHT = 2  # of the columns that give the horizon and the years followed; a saved model depends on these three
RATE_WEIGHT = 0.5  # of a block times the horizon, beside the block itself
STEP_WEIGHT = 3
BEND = 1.0  # of the line, in standard deviations
PAIRS_FOR_TREES = 3  # of each subject, drawn afresh for each fold's forest
FEWEST_FOR_ALL_THREE = 20  # subjects; with fewer, a tree could hardly split, and the line forecasts alone
SEEN = (0.01, 0.99)  # the quantiles of the training times, between which the curve and the trees are trusted
SLACK = (1.0, 1.1)  # on those two, since visits are seldom on time
N_SHARES = 20  # a share is tried in steps of 1 / 20
WILD = 4  # in setting the shares, an error counts as no more than this many times the mean error

TINY_LOSS = 1e-12  # added to a squared error, so that a perfect fit divides nothing by 0

Blocks = list[np.ndarray]  # groups of standardised inputs, with a row for each forecast


def fit(known: Known, y: np.ndarray, examples: Pairs, limits: np.ndarray) -> tuple[dict, np.ndarray]:
    """The fitted models, and the average's forecast for each pair from fits that left its subject out."""
    missed = y - known.guess
    model: dict[str, Any] = {
        "screens": [inputs.screen(Z, known.origin, missed, examples.weight) for Z in known.wide],
        "moments": [inputs.limited_moments(block) for block in known.blocks],
    }
    screened = inputs.screened_out_of_fold(known.wide, known.origin, missed, examples.weight, examples.fold)
    blocks = [*inputs.standard_blocks(known.blocks, model["moments"], known.origin), screened]

    beta, by_line = _fit_ridge(_line(known, blocks), y, examples, limits, BEND)
    model |= {"bends": np.array([BEND]), "coefficients": np.array([beta])}
    unseen = [by_line]

    if examples.n_subjects >= FEWEST_FOR_ALL_THREE:
        spans = [known.horizon, known.followed, known.followed + known.horizon]
        model["seen"] = SLACK * np.quantile(spans, SEEN, axis=1).T
        model["times"] = np.array(moments(known.times))
        model["curve"], by_curve = _fit_ridge(_curve(model, known, blocks), y, examples, limits, bend=0)
        model["trees"], change = _fit_trees(known, blocks, y - _start(known), examples)
        unseen += [by_curve, (_start(known) + change).clip(*limits)]

    model["blend"] = _shares(np.array(unseen), y, examples.weight)
    return model, model["blend"] @ unseen


def predict(model: dict, known: Known, limits: np.ndarray) -> np.ndarray:
    """The average's forecasts."""
    forecasts = _by_lines(model, known, _blocks(model, known), limits)
    if "trees" in model:
        # The curve and the trees know nothing of times unlike those that they saw. So they make the nearest forecast
        # of a kind that they did see, and the line goes the rest of the way.
        nearest = _nearest_seen(known, model["seen"])
        blocks = _blocks(model, nearest)
        rest = forecasts[0] - _by_lines(model, nearest, blocks, limits)[0]
        by_curve = ridge.predict(_curve(model, nearest, blocks), model["curve"], limits, bend=0)
        change = trees.predict(model["trees"], _for_trees(nearest, blocks, slice(None)))
        by_trees = (_start(nearest) + change).clip(*limits)
        forecasts += [by_curve + rest, by_trees + rest]
    return (model["blend"] @ forecasts).clip(*limits)


def _blocks(model: dict, known: Known) -> Blocks:
    screened = inputs.screened(known.wide, model["screens"], known.origin)
    return [*inputs.standard_blocks(known.blocks, model["moments"], known.origin), screened]


def _by_lines(model: dict, known: Known, blocks: Blocks, limits: np.ndarray) -> list[np.ndarray]:
    design = _line(known, blocks)
    fits = zip(model["coefficients"], model["bends"], strict=True)
    return [ridge.predict(design, beta, limits, bend) for beta, bend in fits]


def _nearest_seen(known: Known, seen: np.ndarray) -> Known:
    """The same forecasts, moved within the ranges of horizons, origins and targets that were `seen` in training.

    A history that is longer than any seen goes back to its latest visit that is early enough. A baseline always is.
    """
    (shortest, longest), (_, latest_origin), (_, latest_target) = seen
    rows = np.arange(len(known.time))
    origin = np.maximum.accumulate(np.where(known.time <= latest_origin, rows, 0))[known.origin]
    longest = np.clip(latest_target - known.time[origin], shortest, longest)
    return known._replace(origin=origin, horizon=known.horizon.clip(shortest, longest))


# Each model's columns.


def _line(known: Known, blocks: Blocks) -> ridge.Design:
    return ridge.Design(*inputs.side_by_side(_linear(known, blocks)), guess=known.guess)


def _linear(known: Known, blocks: Blocks) -> Blocks:
    """A constant, the clock, the inputs, and the inputs times the horizon.

    An input can act in two ways. A small hippocampus may mean a lower score at any horizon, or a faster decline.
    The block as it is gives the first, and the block times the horizon gives the second.
    """
    reach, followed, _ = known.times.T
    constant = np.ones((len(reach), 1))
    at_baseline = followed == 0
    clock = CLOCK_WEIGHT * np.column_stack([reach, followed, at_baseline])
    rates = [RATE_WEIGHT * block * reach[:, None] for block in blocks]
    return [constant, clock, *blocks, *rates]


def _curve(model: dict, known: Known, blocks: Blocks) -> ridge.Design:
    """The line's columns and the score's own past, and then steps in the times and steps in the inputs."""
    past = [block[known.origin] for block in known.past]
    mean, scale = model["times"]
    in_times = STEP_WEIGHT * steps((known.times - mean) / scale)
    in_inputs = STEP_WEIGHT * steps(np.hstack([*blocks, *past]))
    return ridge.Design(*inputs.side_by_side([*_linear(known, blocks), *past, in_times, in_inputs]), _start(known))


def _for_trees(known: Known, blocks: Blocks, chosen: np.ndarray | slice) -> np.ndarray:
    """Every input of the `chosen` forecasts, with each marker's own latest value. A tree needs no products or steps."""
    of_forecasts = [block[chosen] for block in (known.times, *blocks)]
    of_visits = [block[known.origin[chosen]] for block in (*known.past, *known.narrow, *known.wide)]
    return np.hstack([*of_forecasts, *of_visits], dtype=np.float32)


def _start(known: Known) -> np.ndarray:
    """From where the curve and the trees forecast a change: the score's level if its past is read, or else its mean.

    They leave out the filter's slope, since a curved course does not keep the slope that it has had so far.
    """
    return known.level if known.past else np.zeros(len(known.origin))


# Fitting.


def _fit_ridge(
    design: ridge.Design, y: np.ndarray, examples: Pairs, limits: np.ndarray, bend: float
) -> tuple[np.ndarray, np.ndarray]:
    """The coefficients from all the pairs, and each pair's forecast from the other folds."""
    unseen = np.empty(len(y))
    for number in range(inputs.N_FOLDS):
        test = examples.fold == number
        beta = ridge.fit(design.rows(~test), y[~test], examples.weight[~test], limits, bend)
        unseen[test] = ridge.predict(design.rows(test), beta, limits, bend)
    return ridge.fit(design, y, examples.weight, limits, bend), unseen


def _fit_trees(known: Known, blocks: Blocks, change: np.ndarray, examples: Pairs) -> tuple[trees.Forest, np.ndarray]:
    """Grow a forest without each fold, to forecast that fold. Together they are the forest for new subjects."""
    forests = []
    unseen = np.empty(len(change))
    for number in range(inputs.N_FOLDS):
        test = examples.fold == number
        drawn = pairs.draw(examples, PAIRS_FOR_TREES, seed=number)
        train = drawn[~test[drawn]]
        forest = trees.grow(_for_trees(known, blocks, train), change[train], PAIRS_FOR_TREES, seed=number)
        unseen[test] = trees.predict(forest, _for_trees(known, blocks, test))
        forests.append(forest)
    return trees.join(forests), unseen


def _shares(unseen: np.ndarray, y: np.ndarray, weight: np.ndarray) -> np.ndarray:
    """Each model's share: the mean of many ways to share, each weighted by the likelihood of its held-out errors.

    With few subjects all the ways are about as likely, and the shares stay near equal. With many, the best way wins.
    """
    counts = np.array(list(product(range(N_SHARES + 1), repeat=len(unseen))))
    blends = counts[counts.sum(axis=1) == N_SHARES] / N_SHARES
    errors = unseen - y
    largest = np.abs(errors).max(axis=0) + TINY_LOSS
    errors *= np.minimum(1, WILD * np.average(largest, weights=weight) / largest)  # so that one subject cannot decide
    products = (errors * weight) @ errors.T  # from these, any blend's squared error follows
    loss = np.sum(blends @ products * blends, axis=1) + TINY_LOSS
    n_subjects = weight.sum()
    likelihood = (loss.min() / loss) ** (n_subjects / 2)  # under normal errors, beside that of the best blend
    return likelihood @ blends / likelihood.sum()
