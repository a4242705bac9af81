import numpy as np
import pytest
import torch

from trainer.detector.features import Coherences, Responses, tower_axes
from trainer.detector.spectra import BANDS, WindowSpectra, mean_spectra


def features_of(module, windows):
    """(features, towers, bands)."""
    spectra = mean_spectra(WindowSpectra()(torch.tensor(windows).float()).sum(0))
    return module(spectra.T[None]).reshape(-1, 3, BANDS)


def test_the_response_depends_on_the_machine_and_not_on_what_it_prints():
    rng = np.random.default_rng(0)

    def responses(sizes, yaw_per_g):
        windows = np.zeros((400, 6, 45))
        windows[:, :2] = rng.normal(0, np.reshape(sizes, (2, 1)), (400, 2, 45))
        windows[:, 5] = yaw_per_g * windows[:, 0]
        return features_of(Responses(), windows)[:16]

    usual = responses((0.2, 0.2), 20)
    assert (responses((0.4, 0.25), 20) - usual).abs().max() < 0.15
    assert (responses((0.2, 0.2), 60) - usual).abs().max() > 0.4


@pytest.mark.parametrize("module", [Coherences(), Responses()])
@pytest.mark.parametrize("tower", range(3))
def test_mirroring_the_motion_through_a_tower_changes_only_the_stated_signs(module, tower):
    rng = np.random.default_rng(tower)
    windows = rng.normal(0, 0.3, (6, 6)) @ rng.normal(size=(8, 6, 45))
    axes = tower_axes()[tower]
    flip = np.diag([1.0, -1.0, 1.0])
    # A rotation rate is an axial vector, so a mirror also changes its sign.
    mirrored = axes.T @ np.kron(np.diag([1, -1]), flip) @ axes @ windows
    expected = features_of(module, windows)[:, tower] * module.mirror[:, None]
    assert torch.allclose(features_of(module, mirrored)[:, tower], expected, atol=1e-3)
