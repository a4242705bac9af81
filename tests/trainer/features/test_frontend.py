import numpy as np
import pytest
import torch

from firmware_protocol.channels import CHANNELS
from tests.support.hums import hums
from trainer import SSDLClassifier
from trainer.features.frontend import FrontEnd
from trainer.features.groups import LagCovariance, Periodogram, Spectrum
from trainer.learning.levels import trusted_levels

STATES = np.repeat([0, 1, 2], 12)
ROLL, YAW = CHANNELS.index("roll"), CHANNELS.index("yaw")


def wrapped(degrees):
    return (degrees + 180) % 360 - 180


def test_the_spectrum_peaks_at_the_pitch():
    tone = torch.sin(2 * torch.pi * 40 / 512 * torch.arange(2000))[None, None]
    assert abs(int(Spectrum(2000)(tone).argmax()) - 40) <= 1


def test_the_periodogram_resolves_close_lines_at_any_amplitude():
    phase = 2 * torch.pi * torch.arange(400) / 400
    tones = (torch.sin(40 * phase) + torch.sin(42 * phase))[None, None]
    features = Periodogram(400)(tones)[0]
    assert torch.nonzero(features > 1).ravel().tolist() == [40, 42]
    np.testing.assert_allclose(Periodogram(400)(9 * tones)[0], features, atol=0.01)


def test_the_series_is_a_matrix_logarithm():
    generator = torch.Generator().manual_seed(0)
    white = torch.randn(50, 3, 400, generator=generator)
    mixed = torch.tensor([[2.0, 0.5, 0], [0, 1, 0.6], [0, 0, 0.7]]) @ white[:1]
    measure = LagCovariance(white, lags=1)
    step = (measure(mixed) - measure(white[:1])).reshape(3, 3)

    def exact(motion):
        values, vectors = torch.linalg.eigh((measure.whitening @ motion).cov())
        return vectors * values.log() @ vectors.T

    np.testing.assert_allclose(step, exact(mixed[0]) - exact(white[0]), atol=0.1)


def test_an_angle_that_wraps_gives_the_same_features():
    X = hums(STATES, channels=12)
    upside_down = X.copy()
    upside_down[:, ROLL] = wrapped(X[:, ROLL] + 180)
    upright, flipped = (
        FrontEnd(each, CHANNELS, levels=[ROLL])(torch.from_numpy(each)) for each in (X, upside_down)
    )
    # The usual level is one of the samples, so the last five features may all be shifted.
    np.testing.assert_allclose(upright[:, :-5], flipped[:, :-5], atol=2e-3)
    assert np.corrcoef(upright[:, -5], flipped[:, -5])[0, 1] > 0.95


def test_yaw_alone_is_used_and_may_spin():
    turning = np.float32(np.arange(45) * np.linspace(5, 20, 8)[:, None, None])
    front_end = FrontEnd(turning, ["yaw"])
    np.testing.assert_allclose(
        front_end(torch.tensor(turning)), front_end(torch.tensor(wrapped(turning + 77))), atol=0.05
    )


def on_day(X, day):
    """The same motion under another heading, magnetic offset and tilt."""
    shift = np.random.default_rng(day).normal(0, [3] * 8 + [120] + [300] * 3)
    return np.float32(wrapped(X + shift[:, None]))


@pytest.mark.parametrize("groups", [None, STATES, np.arange(36) // 6])
def test_the_day_never_stands_in_for_a_state_that_was_recorded_once(groups):
    motion = hums(STATES, channels=12, loudness=0.5)
    X = np.concatenate([on_day(motion[state == STATES], state) for state in range(3)])
    classifier = SSDLClassifier(CHANNELS, random_state=0).fit(X, STATES, groups)
    first, second = (classifier.predict_proba(on_day(motion, day)) for day in (0, 1))
    np.testing.assert_allclose(first, second, atol=0.01)


def test_levels_need_two_recordings_of_each_state():
    X = hums(STATES, channels=3)
    assert trusted_levels(X, STATES, np.arange(36) // 6, None) == [0, 1, 2]
    assert trusted_levels(X, STATES, np.arange(36).clip(max=24) // 6, None) == []


@pytest.mark.parametrize("symptom", [True, False])
def test_levels_count_only_where_they_hold_across_recordings(symptom):
    def record(recordings, seed):
        states = np.repeat([0, 1, 2], 4 * recordings)
        days = np.random.default_rng(seed).normal(0, 3, (3 * recordings, 2, 1)).repeat(4, axis=0)
        if symptom:
            return hums(0 * states, seed=seed) + days / 10 + 2 * states[:, None, None], states
        return hums(states, seed=seed) + days, states

    classifier = SSDLClassifier(random_state=0).fit(*record(3, 0), np.arange(36) // 4)
    assert classifier.score(*record(20, 1)) > 0.95


def test_a_tilt_that_varies_within_states_counts_but_heading_never_does():
    X = hums(STATES, channels=12) + np.random.default_rng(1).normal(0, 2, (36, 12, 1))
    X[:, ROLL] += STATES[:, None]
    assert trusted_levels(X[:, :9], STATES, None, CHANNELS[:9]) == list(range(YAW))


def test_a_magnetic_field_that_follows_the_state_shows_that_levels_are_the_days():
    X = hums(STATES, channels=12) + np.random.default_rng(1).normal(0, 2, (36, 12, 1))
    X[:, -1] += 1.5 * STATES[:, None]
    assert trusted_levels(X, STATES, None, CHANNELS) == []


def test_levels_can_be_turned_off():
    X = hums([0] * 36) + 4 * STATES[:, None, None]
    assert SSDLClassifier(random_state=0).fit(X, STATES).score(X[::-1] + 0.1, STATES[::-1]) == 1
    blind = SSDLClassifier(random_state=0, levels=False).fit(X, STATES)
    np.testing.assert_allclose(blind.predict_proba(X), blind.predict_proba(X + 4), atol=1e-3)
