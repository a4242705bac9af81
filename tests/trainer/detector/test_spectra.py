import numpy as np
import pytest
import torch

from trainer.detector.spectra import (
    BAND_HZ,
    MEMORY_WINDOWS,
    RunningContext,
    WindowSpectra,
    mean_spectra,
)

RNG = np.random.default_rng(0)


def spectra_of(windows):
    return WindowSpectra()(torch.tensor(windows).float())


def test_a_tone_lands_in_its_band_with_its_phase():
    phase = 2 * np.pi * BAND_HZ[4] * np.arange(45) / 100
    window = np.zeros((1, 6, 45))
    window[0, 0], window[0, 5], window[0, 2] = np.cos(phase), np.sin(phase), 1
    bands = mean_spectra(spectra_of(window))[0].reshape(-1, 6, 6)
    assert bands[:, 0, 0].argmax() == 4
    power = float(bands[4, 0, 0])
    # A quarter turn of phase is all imaginary, so it is antisymmetric.
    assert float(bands[4, 0, 5]) == pytest.approx(power, rel=0.05)
    assert float(bands[4, 5, 0]) == pytest.approx(-power, rel=0.05)
    assert not bands[:, 2, 2].any(), "gravity leaks into no band"


def test_the_context_is_the_same_in_one_batch_or_window_by_window():
    spectra, running = spectra_of(RNG.normal(0, 0.1, (50, 6, 45))), RunningContext()
    context = torch.zeros(2, spectra.shape[1])
    at_once = running(spectra, context)[:, -1]
    for row in spectra:
        context = running(row[None], context)[:, 0]
    assert torch.allclose(context, at_once, atol=1e-5)
    some = torch.tensor([7, 49])
    chosen = running(spectra, torch.zeros_like(context), rows=some)
    assert torch.allclose(chosen, running(spectra, torch.zeros_like(context))[:, some], atol=1e-5)
    counts = [np.exp(-np.arange(50) / memory).sum() for memory in MEMORY_WINDOWS]
    assert context[:, -1].tolist() == pytest.approx(counts, rel=1e-4)
