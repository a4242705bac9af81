from dataclasses import replace

import numpy as np
import pytest
import torch

from trainer.experiments import comparison_methods, fits, printer_tasks
from trainer.experiments.published import PaperSetting
from trainer.learning.loop import Data
from trainer.learning.network import SSAESoftmax


@pytest.fixture(scope="module")
def problem():
    """Two long clusters, labelled off their middles, so that labels alone cut their ends off."""
    rng = np.random.default_rng(0)
    truth = np.arange(600) % 2
    along = np.append([-0.4, 0.4] * 3, rng.uniform(-1, 1, 594))
    points = np.column_stack([along, truth - 0.5]) + rng.normal(0, 0.03, (600, 2))
    inputs = torch.tensor(points * 3, dtype=torch.float32)
    labels = np.where(np.arange(300) < 6, truth[:300], -1)
    return fits.Problem(Data(inputs[:300], labels), truth[:300], inputs[300:], truth[300:])


def fit(monkeypatch, problem, method, updates=400, **more):
    monkeypatch.setattr(fits, "_problem", lambda *_: problem)
    setting = PaperSetting((12,), 3, 0.9 if method == "SSDL-SS" else None)
    shared = {"dataset": "", "seed": 0, "labels": 3, "setting": setting, "passes": 20}
    return fits.fit(None, method=method, updates=updates, **shared, **more)


@pytest.mark.parametrize("name", comparison_methods.COMPARISON_METHODS)
def test_a_comparison_method_beats_the_same_training_on_labels_alone(monkeypatch, problem, name):
    without = fit(monkeypatch, problem, "MT", tuning=comparison_methods.Tuning(0.3, 0, 0.5))["test"]
    using = fit(monkeypatch, problem, name, tuning=comparison_methods.Tuning(0.3, 20, 0.5))["test"]
    assert without[0] == using[0]
    assert using[-1] > without[-1] + 3


def test_learning_to_impute_adds_a_gradient_to_plain_consistency(problem):
    def gradient(weight):
        generator = torch.Generator().manual_seed(0)
        network = SSAESoftmax(2, (4,), 2, generator)
        rng = np.random.default_rng(0)
        batches = comparison_methods.Batches(problem.data, 10, 0.0, torch.ones(2), rng, generator)
        # Without noise the two views agree, so consistency itself has no gradient.
        comparison_methods.LearningToImpute(network).loss(batches, weight).backward()
        return network.encoders[0].weight.grad

    assert not torch.allclose(gradient(0), gradient(10))


@pytest.mark.parametrize("updates", [30, None])
@pytest.mark.parametrize("method", ["SSDL", "SSDL-SS", "SSDL-SC", "SSDL-ES"])
def test_test_labels_change_the_score_and_nothing_else(monkeypatch, problem, method, updates):
    small = replace(problem, data=Data(problem.data.inputs[:30], problem.data.labels[:30]))
    flipped = replace(small, test_labels=1 - small.test_labels)
    first, second = (fit(monkeypatch, each, method, updates) for each in (small, flipped))
    assert len(first["accs"]) == len(first["test"]) == 4
    assert (first["accu"], first["accs"]) == (second["accu"], second["accs"])
    assert np.add(first["test"], second["test"]) == pytest.approx(100)


def test_the_upper_baseline_learns_from_every_true_label(monkeypatch, problem):
    assert fit(monkeypatch, problem, "BSU")["test"] == [100]


def test_a_printer_task_has_the_papers_sizes_and_tests_on_other_days():
    task = printer_tasks.printer(0, "pd1", labels=15)
    assert task.X.shape == (4 * 315, 12, 45)
    assert np.bincount(task.y + 1).tolist() == [1200, 15, 15, 15, 15]
    assert np.bincount(task.y_test).tolist() == [410] * 4
    # A day's heading shows in the compass: no test window should have a twin in training.
    train, test = (X[:, 9:].mean(axis=2) for X in (task.X, task.X_test))
    assert np.median(np.linalg.norm(test[:, None] - train, axis=2).min(axis=1)) > 20
