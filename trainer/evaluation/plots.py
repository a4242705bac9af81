"""Plots of an evaluation: the confusion matrix, ROC curves and the feature space."""

from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike
from sklearn.decomposition import PCA

from trainer.evaluation.metrics import Evaluation, thin

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

DRAWN_PER_STATE = 300


def draw(evaluation: Evaluation, features: ArrayLike, truth: ArrayLike) -> "Figure":
    """Draw the confusion matrix, ROC curves and `features` (a row per window), with no display."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(17, 5.5), layout="constrained")
    confusion, roc, space = figure.subplots(1, 3)
    draw_confusion(confusion, evaluation)
    draw_roc(roc, evaluation)
    draw_features(space, evaluation, features, truth)
    return figure


def draw_confusion(axes: "Axes", evaluation: Evaluation) -> None:
    counts = np.array(evaluation.confusion)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    for row, column in np.argwhere(counts):
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(
            column, row, str(counts[row, column]), ha="center", va="center", color=colour, size=8
        )
    names = [_literal(score.state) for score in evaluation.states]
    axes.set_xticks(range(len(names)), names, rotation=45, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted", ylabel="True", title=f"{evaluation.accuracy:.1%} right")


def draw_roc(axes: "Axes", evaluation: Evaluation) -> None:
    lines, names = [], []
    for index, score in enumerate(evaluation.states):
        if score.auc is not None:
            lines += axes.plot(*np.transpose(score.roc), color=_colour(index))
            names.append(f"{_literal(score.state)} (AUC {score.auc:.3f})")
    if lines:
        axes.legend(lines, names, loc="lower right", fontsize=8)
    axes.set(xlabel="False positive rate", ylabel="True positive rate", title="ROC")


def draw_features(
    axes: "Axes", evaluation: Evaluation, features: ArrayLike, truth: ArrayLike
) -> None:
    points = np.asarray(features, dtype=np.float64)
    true_names = np.asarray(truth).astype(str)
    if min(points.shape) > 2 and np.ptp(points, axis=0).any():
        points = PCA(2, random_state=0).fit_transform(points)
    points = np.pad(points, ((0, 0), (0, 1)))[:, :2]
    marks, names = [], []
    for index, score in enumerate(evaluation.states):
        own = thin(points[true_names == score.state], DRAWN_PER_STATE)
        if len(own):
            marks.append(axes.scatter(own[:, 0], own[:, 1], s=8, color=_colour(index), alpha=0.7))
            names.append(_literal(score.state))
    axes.legend(marks, names, fontsize=8, loc="upper left", bbox_to_anchor=(1, 1))
    axes.set(xticks=[], yticks=[], title="Feature space (two principal components)")


def _colour(index: int) -> tuple[float, float, float, float]:
    from matplotlib import colormaps

    # The map's ten strong colours first, then their pale versions.
    return colormaps["tab20"](2 * index % 20 + index // 10 % 2)


def _literal(name: str) -> str:
    """Matplotlib would read the text between two dollar signs as a formula."""
    return name.replace("$", r"\$")
