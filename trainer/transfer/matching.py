"""Finds which states a new condition holds, and where each has moved to.

TCA aligns two domains as wholes, which is right only if both hold the states in the same shares.
Here each state is a Gaussian whose mean moves by a shift common to all states plus one of its
own. The target is divided into clusters, and each cluster is matched with the state that needs
the least movement. A state that matches none is absent, and moves by the common shift alone.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist
from scipy.special import logsumexp

from firmware_protocol.arrays import Float64Array, IndexArray

ROUNDS = 10
COOLING = 0.7
"""Each round trusts the moved means more: the doubt about them shrinks by this factor."""
RIDGE = 0.2
"""Added to every variance, as a share of the mean one."""
COMPACT = 4.0
"""Closer states than this, in their widest deviations, do not form a cluster each."""
ONE_STATE = 0.27
"""A target holds one state if it has under this share of the variance between the states."""
SURELY_ONE, SURELY_TWO = 0.3, 0.65
"""How much of their old gap two states must keep. Between these, `VALLEY` decides."""
VALLEY = 5.0
"""Cutting one cluster in two leaves halves about three deviations apart."""
HEALTH_MARGIN = 1.25
"""A matching with no healthy cluster must need this many times less movement to be believed."""
LOOSE_TRUST = 1.5
"""States that are not compact follow their windows as if they had this many. With more they
would drift to the clusters that such data does form, such as the phases of a motion."""


@dataclass(frozen=True)
class States:
    """Gaussians that share one diagonal covariance."""

    means: Float64Array
    variance: Float64Array
    shares: Float64Array

    @cached_property
    def gap(self) -> float:
        """The usual distance from a state to its nearest neighbour."""
        apart = cdist(self.means, self.means)
        np.fill_diagonal(apart, np.inf)
        return float(np.median(apart.min(axis=1)))

    @property
    def compact(self) -> bool:
        return bool(self.gap > COMPACT * np.sqrt(self.variance.max()))

    def distances(self, rows: Float64Array, doubt: float = 0.0) -> Float64Array:
        """Squared, (rows, states), when each mean may be off by a variance of `doubt`."""
        weights = 1 / (self.variance + doubt)
        cross = rows @ (self.means * weights).T
        return np.asarray((rows**2 @ weights)[:, None] - 2 * cross + self.means**2 @ weights)

    def scores(self, rows: Float64Array, doubt: float = 0.0) -> Float64Array:
        """Log probabilities, up to a constant a row."""
        return np.asarray(np.log(self.shares) - self.distances(rows, doubt) / 2)


def fit_states(
    rows: Float64Array, labels: IndexArray, tolerance: float
) -> tuple[Float64Array, States]:
    """A basis in which to measure movement, and the labelled states in it.

    A direction counts for less if a state varies along it by more than `tolerance` times the mean
    variance. The others keep their units: a new condition moves quiet features as far as loud ones.
    """
    count = int(labels.max()) + 1
    means, _ = _centres(rows, labels, count)
    rest = rows - means[labels]
    variance, basis = np.linalg.eigh(rest.T @ rest / len(rows))
    variance = np.maximum(variance, 1e-6 * means.var(axis=0).mean() + 1e-12)
    weights = 1 / (variance + tolerance * variance.mean())
    basis, variance = basis * np.sqrt(weights), variance * weights
    return basis, States(means @ basis, variance + RIDGE * variance.mean(), np.ones(count) / count)


def match(source: States, target: Float64Array, healthy: int | None = None) -> States:
    """The states as they lie in the target. `healthy` is presumed when the evidence is weak."""
    if len(source.means) == 1 or (not source.compact and _holds_one_state(source, target)):
        (state,) = _assign(source, target.mean(axis=0, keepdims=True), np.ones(1), healthy)
        return _move(source, target, np.full(len(target), state))[0]
    found: list[States] = []
    for labels in _first_guesses(source, target)[: 3 if source.compact else 2]:
        labels = _settle(source, target, labels)
        if source.compact:
            labels = _name(source, target, labels, healthy)
            labels = _name(source, target, _settle(source, target, labels), healthy)
        # The later guesses suppose that every state is there, so they count only if it is.
        if not found or len(np.unique(labels)) == len(source.means):
            found.append(_move(source, target, labels)[0])
    return max(found, key=lambda states: states.scores(target).max(axis=1).mean())


def _centres(
    rows: Float64Array, labels: IndexArray, count: int
) -> tuple[Float64Array, Float64Array]:
    """Each label's mean row, which is zero for one that is not used, and its number of rows."""
    members = (labels == np.arange(count)[:, None]).astype(float)
    sizes = members.sum(axis=1)
    return members @ rows / np.maximum(sizes, 1)[:, None], sizes


def _holds_one_state(source: States, target: Float64Array) -> bool:
    between = source.means - source.means.mean(axis=0)
    axes = np.linalg.svd(between, full_matrices=False)[2][: len(between) - 1].T
    within = (source.variance - source.variance.mean() * RIDGE / (1 + RIDGE)) @ axes**2
    excess = (target @ axes).var(axis=0) - within
    return bool(excess.sum() < ONE_STATE * between.var(axis=0).sum())


def _first_guesses(source: States, target: Float64Array) -> list[IndexArray]:
    """As if nothing had moved; as if the whole had moved; and with equal shares forced."""
    doubt = 10 * source.variance.mean()
    centred = source.distances(target - target.mean(axis=0) + source.means.mean(axis=0), doubt)
    plan = -centred / (0.1 * centred.std(axis=1).mean() + 1e-12)
    for _ in range(30):  # Sinkhorn's iteration
        plan -= logsumexp(plan, axis=1, keepdims=True)
        plan -= logsumexp(plan, axis=0, keepdims=True)
    return [source.distances(target, doubt).argmin(axis=1), centred.argmin(axis=1), plan.argmax(1)]


def _move(source: States, target: Float64Array, labels: IndexArray) -> tuple[States, float]:
    """The likeliest means given these labels, and the variance of a state's whole movement."""
    means, sizes = _centres(target, labels, len(source.means))
    moved, noise = means - source.means, source.variance.mean()
    excess = (moved**2).mean(axis=1) - noise / np.maximum(sizes, 1)
    spread = max(float(np.average(excess, weights=sizes)), 1e-3 * noise)
    half = spread / 2  # for the common shift, and as much for a state's own
    trust = (sizes if source.compact else np.minimum(sizes, LOOSE_TRUST))[:, None]
    precision = trust / (trust * half + source.variance)
    common = (precision * moved).sum(axis=0) / (precision.sum(axis=0) + 1 / half)
    shifted = source.means + common + precision * half * (moved - common)
    return States(shifted, source.variance, (sizes + 0.1) / (sizes + 0.1).sum()), spread


def _settle(source: States, target: Float64Array, labels: IndexArray) -> IndexArray:
    """Let the means follow their windows, and the windows their means."""
    for number in range(ROUNDS):
        moved, spread = _move(source, target, labels)
        labels = moved.scores(target, spread * COOLING**number).argmax(axis=1)
    return labels


def _name(
    source: States, target: Float64Array, labels: IndexArray, healthy: int | None
) -> IndexArray:
    """Give each cluster its state afresh, and join those that are halves of one state."""
    while True:
        present, labels = np.unique(labels, return_inverse=True)
        means, sizes = _centres(target, labels, len(present))
        names = _assign(source, means, sizes, healthy)
        # Two states lie about as far apart as they did, and in the same direction.
        was = source.means[names, None] - source.means[names]
        kept = ((means[:, None] - means) * was).sum(axis=2) / ((was**2).sum(axis=2) + 1e-12)
        # With every state there and most gaps kept, one bent gap does not make two clusters one.
        whole = len(present) == len(source.means) and np.median(kept) > SURELY_TWO
        doubtful = sorted(np.argwhere(np.triu(kept < SURELY_TWO, 1)), key=lambda at: kept[*at])
        for a, b in doubtful:
            halves = target[labels == a], target[labels == b]
            lost = kept[a, b] < SURELY_ONE and not whole
            if lost or _separation(*halves, source.variance) < VALLEY:
                labels = np.where(labels == b, a, labels)
                break
        else:
            return np.asarray(names[labels])


def _separation(a: Float64Array, b: Float64Array, variance: Float64Array) -> float:
    """The gap between two clusters, in their deviations along it."""
    axis = (a.mean(axis=0) - b.mean(axis=0)) / variance
    first, second = a @ axis, b @ axis
    # Two windows' worth of the source's spread keeps tiny clusters from seeming tight.
    scatter = first.var() * len(a) + second.var() * len(b) + 2 * axis**2 @ variance
    return float((first.mean() - second.mean()) / np.sqrt(scatter / (len(a) + len(b) + 2)))


def _assign(
    source: States, means: Float64Array, sizes: Float64Array, healthy: int | None
) -> IndexArray:
    """One state a cluster, for the least movement. The common shift is paid for once."""
    weights = np.sqrt(sizes / sizes.max())  # a few stray windows must not rename a large cluster

    def common(names: IndexArray) -> Float64Array:
        return np.asarray(weights @ (means - source.means[names]) / (weights.sum() + 1))

    def movement(names: IndexArray) -> float:
        shift = common(names)
        own = ((means - source.means[names] - shift) ** 2).sum(axis=1)
        margin = 1 if healthy is None or healthy in names else HEALTH_MARGIN
        return float(margin * (weights @ own + shift @ shift))

    options: list[IndexArray] = []
    # The search starts from no shift, and from each that the largest cluster could have made.
    for shift in (0.0, *(means[sizes.argmax()] - source.means)):
        for _ in range(3):
            gaps = cdist(means - shift, source.means, "sqeuclidean")
            names = linear_sum_assignment(weights[:, None] * gaps)[1]
            options.append(names)
            shift = common(names)
    return min(options, key=movement)
