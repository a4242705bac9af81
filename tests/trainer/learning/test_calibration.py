import numpy as np
import pytest
import torch

from trainer.learning.calibration import FoldResult, fit_temperature

LABELS = np.arange(100) % 2


def confidence(right, agreeing, balanced_pool):
    """Two folds, each with `right` of 100 labels right, agree on `agreeing` of 100 pool windows."""
    logits = 2 * torch.eye(2)[np.where(np.arange(100) < right, LABELS, 1 - LABELS)]
    pools = np.zeros(100, dtype=int), (np.arange(100) >= agreeing).astype(int)
    results = [FoldResult(logits, torch.zeros(100), LABELS, pool) for pool in pools]
    temperature = fit_temperature(results, balanced_pool)
    return float((logits / temperature).softmax(dim=1).max())


@pytest.mark.parametrize(
    ("right", "agreeing", "balanced_pool", "expected"),
    [(70, 100, True, 0.7), (90, 70, True, 0.7), (90, 70, False, 0.9)],
)
def test_confidence_is_the_lower_estimate_of_accuracy(right, agreeing, balanced_pool, expected):
    assert expected - 0.02 < confidence(right, agreeing, balanced_pool) <= expected
