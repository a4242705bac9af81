"""Nine off-the-shelf methods at their libraries' defaults. The best on a task is its baseline.

MiniRocket needs aeon, which pins older NumPy and numba than it runs with:
pip install --no-deps aeon Deprecated wrapt pandas
"""

import warnings

import numpy as np
from scipy.signal import welch
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import StandardScaler
from sklearn.semi_supervised import LabelSpreading, SelfTrainingClassifier


def log_welch(X):
    _, power = welch(X, nperseg=min(X.shape[2], 256))
    return np.log(power + 1e-12).reshape(len(X), -1)


def means_and_deviations(X):
    return np.hstack([X.mean(axis=2), X.std(axis=2)])


def minirocket(task, seed):
    try:
        from aeon.classification.convolution_based import MiniRocketClassifier
    except ImportError:
        raise SystemExit(
            "MiniRocket needs aeon: pip install --no-deps aeon Deprecated wrapt pandas"
        ) from None
    labelled = task.labels_only()
    return MiniRocketClassifier(random_state=seed).fit(labelled.X, labelled.y).predict(task.X_test)


def predictions(task, seed):
    yield "MiniRocket", minirocket(task, seed)
    labelled, every = task.y >= 0, slice(None)
    for name, features in (("spectra", log_welch), ("means", means_and_deviations)):
        scaler = StandardScaler()
        train = scaler.fit_transform(features(task.X))
        test = scaler.transform(features(task.X_test))
        for method, model, rows in (
            ("logistic regression", LogisticRegression(max_iter=1000), labelled),
            ("extra trees", ExtraTreesClassifier(300, random_state=seed), labelled),
            ("self-training", SelfTrainingClassifier(LogisticRegression(max_iter=1000)), every),
            ("label spreading", LabelSpreading(kernel="knn"), every),
        ):
            yield f"{method} on {name}", model.fit(train[rows], task.y[rows]).predict(test)


def scores(task, seed):
    """Percent right on the task's test windows, by method."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # The defaults are what is measured.
        return {
            name: 100 * float(np.mean(predicted == task.y_test))
            for name, predicted in predictions(task, seed)
        }
