import numpy as np
import pytest
import torch

from trainer.learning.calibration import FoldResult, fit_temperature


def confidence(logits, labels):
    temperature = fit_temperature([FoldResult(logits, torch.zeros(len(labels)), labels)])
    return float((logits / temperature).softmax(dim=1).amax(dim=1).mean())


@pytest.mark.parametrize("right", [70, 90, 100])
def test_confidence_matches_the_held_out_accuracy(right):
    labels = np.arange(100) % 2
    logits = 2 * torch.eye(2)[np.where(np.arange(100) < right, labels, 1 - labels)]
    assert right / 100 - 0.02 < confidence(logits, labels) <= right / 100


def test_narrow_errors_count_against_confidence_too():
    labels = np.arange(100) % 2
    logits = torch.eye(2)[labels] * torch.where(torch.arange(100) < 70, 2.0, -0.1)[:, None]
    assert 0.68 < confidence(logits, labels) <= 0.7
