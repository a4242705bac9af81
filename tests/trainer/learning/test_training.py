"""What the pool may and may not do to a model."""

import numpy as np
import pytest
import torch
from sklearn.metrics import roc_auc_score

from tests.support.hums import fresh, hums, partly_labelled
from trainer import SSDLClassifier
from trainer.evaluation.metrics import evaluate
from trainer.experiments.tasks import TASKS
from trainer.learning import training
from trainer.learning.settings import TrainingSettings

UNCALIBRATED = TrainingSettings(calibrate=False)


def fit(*arguments):
    return SSDLClassifier(random_state=0, settings=UNCALIBRATED).fit(*arguments)


@pytest.mark.parametrize("ordered", [False, True])
def test_a_state_with_no_label_stays_novel(ordered):
    X, y, truth = partly_labelled(10, [60, 60, 60])
    kept = y != 2
    classifier = fit(X[kept], y[kept], (truth + 3 * (y < 0))[kept] if ordered else None)
    test, states = fresh([0, 1, 2])
    assert classifier.score(test[states < 2], states[states < 2]) > 0.97
    assert roc_auc_score(states < 2, classifier.score_samples(test)) > 0.97
    if ordered:
        assert set(truth[kept][classifier.rounds_[-1].selected]) == {0, 1}


def test_an_unlabelled_fault_is_not_learnt_as_the_only_known_state():
    truth = np.repeat([0, 0, 3], [30, 60, 60])
    classifier = fit(hums(truth), np.repeat([0, -1], [30, 120]), np.repeat([0, 1, 2], [30, 60, 60]))
    test, states = fresh([0, 3])
    assert roc_auc_score(states == 0, classifier.score_samples(test)) > 0.97


def test_order_corrects_pseudo_labels_and_follows_a_change_of_state():
    X, y, truth = partly_labelled(15, [100, 100], loudness=0.5)
    groups = np.where(y < 0, 2, y)

    def right(last):
        return np.count_nonzero(last.pseudo_labels == truth[last.selected])

    assert right(fit(X, y).rounds_[-1]) < 190 < right(fit(X, y, groups).rounds_[-1])


def test_order_is_ignored_where_the_labels_show_that_states_do_not_last():
    truth = np.random.default_rng(0).integers(3, size=150)
    y = np.where(np.arange(150) < 40, truth, -1)
    last = fit(hums(truth), y, np.zeros(150)).rounds_[-1]
    assert np.count_nonzero(last.pseudo_labels == truth[last.selected]) > 105


@pytest.mark.parametrize("ordered", [False, True])
def test_a_large_pool_is_sampled_and_keeps_its_rare_state(ordered, monkeypatch):
    monkeypatch.setattr(training, "MAX_POOL", 150)
    X, y, truth = partly_labelled(10, [3000, 20], loudness=2)
    last = fit(X, y, truth if ordered else None).rounds_[-1]
    assert len(last.selected) < 450
    assert np.count_nonzero(truth[last.selected][last.pseudo_labels == 1] == 1) >= 18


def test_probabilities_are_modest_where_states_overlap():
    X, y, _ = partly_labelled(15, [80, 80, 80], loudness=0.45)
    test, states = fresh([0, 1, 2], 200, loudness=0.45)
    probabilities = SSDLClassifier(random_state=0).fit(X, y).predict_proba(test)
    accuracy = evaluate(states, probabilities, range(3)).accuracy
    assert 0.4 < accuracy < 0.85
    assert probabilities.max(axis=1).mean() == pytest.approx(accuracy, abs=0.12)


def test_random_labels_give_no_confidence():
    """Steps that are fitted to all the labels would make held-out ones look predictable."""
    X = hums([0] * 160, channels=12, loudness=0)
    y = np.where(np.arange(160) < 40, np.arange(160) % 4, -1)
    classifier = SSDLClassifier(random_state=0).fit(X, y)
    test, _ = fresh([0], 200, channels=12, loudness=0)
    assert classifier.predict_proba(test).max(axis=1).mean() < 0.4


def test_a_window_between_two_states_scores_lower_than_its_distance_says():
    module = fit(*partly_labelled(10, [60, 60])[:2]).module_

    def penalty(windows):
        windows = torch.from_numpy(windows)
        distance_score = module.inlier_score(*module.projection(module.front_end(windows)))
        return float((distance_score - module(windows)[1]).mean())

    mixed = (hums([0] * 40, seed=1) + hums([1] * 40, seed=2)) / 2**0.5
    assert penalty(mixed) > 2 * penalty(fresh([0, 1])[0]) > 0


@pytest.mark.parametrize(("name", "seed"), [("lopsided", 50), ("other-load", 102)])
def test_real_pools_help(data, name, seed):
    """Under seed 102, the change of load makes a balanced pool look three to one at first."""
    task = TASKS[name](data, seed)
    alone = task.labels_only()
    before = fit(alone.X, alone.y).score(task.X_test, task.y_test)
    after = fit(task.X, task.y).score(task.X_test, task.y_test)
    assert after > max(0.95, before - 0.005)
