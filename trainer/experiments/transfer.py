"""The transfer paper's experiment (its section 4): eight methods on twelve pairs of motor loads."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import permutations
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.special import softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import roc_auc_score

from firmware_protocol.arrays import Float32Array, Float64Array, IndexArray
from trainer.experiments import cwru, transfer_plots
from trainer.experiments.study import FitJob, Result, Study, spread, table
from trainer.transfer.classifier import TransferClassifier
from trainer.transfer.extractor import LogScale
from trainer.transfer.features import EEMDFeatures
from trainer.transfer.methods import PaperMethod, one_against_rest_svm
from trainer.transfer.tca import TCA

SAMPLES, WINDOW, STEP, QUICK_STEP = 120_000, 2000, 1000, 6000
TRAINING_SHARE = 0.8
PAIRS = tuple(permutations(cwru.LOADS, 2))
SHOWN_PAIR = (1, 3)
"""B → D, the pair whose confusion the paper discusses."""
SVMS = ("SVM", "TCA-SVM", "EEMD-SVM", "EEMD-TCA-SVM")
FORESTS = ("RF", "TCA-RF", "EEMD-RF", "EEMD-TCA-RF")
DEFAULT = "rigwatch"
METHODS = (*SVMS, *FORESTS, DEFAULT)


def states_in(data: Path) -> tuple[str, ...]:
    """The nine faults, and the healthy state if all four of its recordings are there."""
    files = (cwru.file_path(data / "cwru", cwru.HEALTHY, load) for load in cwru.LOADS)
    return (cwru.HEALTHY, *cwru.FAULTS) if all(file.is_file() for file in files) else cwru.FAULTS


def windows(
    data: Path, states: Sequence[str], load: int, step: int
) -> tuple[Float32Array, IndexArray]:
    """Return the windows and their labels, grouped by state and in order of time."""
    parts = [cwru.cut(cwru.read(data / "cwru", s, load)[:, :SAMPLES], WINDOW, step) for s in states]
    return np.concatenate(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


@lru_cache(maxsize=len(cwru.LOADS))
def statistics(
    data: Path, states: tuple[str, ...], load: int, step: int, seed: int
) -> Float64Array:
    features = EEMDFeatures(n_jobs=1, random_state=seed)
    return np.asarray(features.fit_transform(windows(data, states, load, step)[0]))


def run_pair(data: Path, states: list[str], pair: list[int], step: int, seed: int) -> Result:
    """As in the paper, train on four fifths of the source and score a fifth of the target."""
    (source, labels), (target, truth) = (windows(data, states, load, step) for load in pair)
    train, scored = _training_rows(labels), ~_training_rows(truth)
    source, labels, target, truth = source[train], labels[train], target[scored], truth[scored]
    known, new = (statistics(data, tuple(states), load, step, seed) for load in pair)
    scale = LogScale(np.vstack([known[train], new[scored]]))

    scores = {}
    for name in (*SVMS, *FORESTS):
        a, b = source[:, 0].astype(float), target[:, 0].astype(float)
        if "EEMD" in name:
            a, b = scale(known[train]), scale(new[scored])
        forest = RandomForestClassifier(random_state=seed)
        tca = TCA("linear") if "TCA" in name else None
        method = PaperMethod(tca, one_against_rest_svm() if name in SVMS else forest)
        scores[name] = softmax(method.fit(a, labels, b).scores(b), axis=1)
    both = np.concatenate([source, target]), np.concatenate([labels, np.full(len(target), -1)])
    healthy = states.index(cwru.HEALTHY) if cwru.HEALTHY in states else None
    default = TransferClassifier(healthy=healthy, random_state=seed)
    scores[DEFAULT] = default.fit(*both).predict_proba(target)
    return {"truth": truth.tolist(), **{name: s.round(5).tolist() for name, s in scores.items()}}


def _training_rows(labels: IndexArray) -> NDArray[np.bool_]:
    place = np.arange(len(labels)) - np.searchsorted(labels, labels)
    return np.asarray(place < TRAINING_SHARE * np.bincount(labels)[labels])


def report(study: Study) -> str:
    study.need(cwru.FAULTS, cwru.LOADS)
    states = states_in(study.data)
    step = QUICK_STEP if study.budget == "quick" else STEP
    seeds = study.seeds if study.budget == "full" else study.seeds[:1]
    jobs = {
        (pair, seed): FitJob(run_pair, states=list(states), pair=list(pair), step=step, seed=seed)
        for seed in seeds
        for pair in PAIRS
    }
    results = study.run("Load pairs", jobs)
    # (pairs, seeds, methods, measure)
    measured = np.array([[_measure(results[pair, seed]) for seed in seeds] for pair in PAIRS])
    accuracy, auc = measured[..., 0], measured[..., 1].mean(axis=1)
    shown = results[SHOWN_PAIR, seeds[0]]
    truth, scores = np.array(shown["truth"]), {name: np.array(shown[name]) for name in METHODS}
    example = windows(study.data, ["OR6-7"], 0, WINDOW)[0][:1]
    parts = EEMDFeatures(random_state=seeds[0]).fit(example).decompose(example)[0, 0]
    right = [[_name(pair), *map(spread, row.T)] for pair, row in zip(PAIRS, accuracy, strict=True)]
    right += [["mean", *map(spread, accuracy.mean(axis=0).T)]]
    right += [["worst", *map(spread, accuracy.min(axis=0).T)]]
    areas = zip([*map(_name, PAIRS), "mean"], [*auc, auc.mean(axis=0)], strict=True)

    sections = [
        "## EEMD-TCA-SVM: from one motor load to another",
        f"A to D are loads of 0 to 3 hp. Drive-end windows of {WINDOW:,} samples, {step:,} apart; "
        f"{len(states)} states; {len(seeds)} seed{'s' * (len(seeds) > 1)}. Methods without EEMD "
        f"take the raw window. `{DEFAULT}` is `TransferClassifier` with its defaults."
        + ("" if cwru.HEALTHY in states else _NO_HEALTHY),
        "### Percent right",
        table(["pair", *METHODS], right),
        "### Area under the ROC curve, each state against the rest, pooled",
        table(["pair", *METHODS], ([name, *(f"{a:.3f}" for a in row)] for name, row in areas)),
        f"### {_name(SHOWN_PAIR)}",
        study.plot(
            transfer_plots.confusions(truth, scores, states), "transfer-confusion", "Errors"
        ),
        study.plot(transfer_plots.roc(truth, scores, states), "transfer-roc", "ROC curves"),
        "### One window of a 7 mil outer-race fault at load A",
        study.plot(transfer_plots.decomposition(parts), "transfer-imfs", "Its decomposition"),
        study.plot(transfer_plots.spectra(parts), "transfer-spectra", "Its Hilbert spectra"),
    ]
    return "\n\n".join(sections) + "\n"


_NO_HEALTHY = " The healthy state joins in when 97.mat to 100.mat are all in the data folder."


def _measure(result: Result) -> list[tuple[float, float]]:
    """Each method's percent right and AUC."""
    truth = np.array(result["truth"])
    marks = np.eye(truth.max() + 1)[truth].ravel()
    return [
        (100 * np.mean(scores.argmax(axis=1) == truth), roc_auc_score(marks, scores.ravel()))
        for scores in (np.array(result[name]) for name in METHODS)
    ]


def _name(pair: Sequence[int]) -> str:
    return " → ".join("ABCD"[load] for load in pair)
