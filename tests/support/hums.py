"""Small synthetic windows for the learning tests: each state is a tone of its own, in noise."""

import numpy as np


def hums(states, *, channels=2, samples=45, loudness=1.5, seed=0):
    """A window for each of `states`, which are numbers from 0 to 5."""
    rng = np.random.default_rng(seed)
    pitch = (0.06 + 0.07 * np.asarray(states))[:, None, None]
    phase = rng.uniform(0, 2 * np.pi, (len(pitch), channels, 1))
    hum = loudness * np.sin(2 * np.pi * pitch * np.arange(samples) + phase)
    return (hum + rng.standard_normal(hum.shape)).astype(np.float32)


def partly_labelled(labels, pools, **options):
    """X, y and the truth: state k has `labels` labelled windows, and `pools[k]` unlabelled ones."""
    states = np.arange(len(pools))
    truth = np.concatenate([states.repeat(labels), states.repeat(pools)])
    y = np.where(np.arange(len(truth)) < labels * len(pools), truth, -1)
    return hums(truth, **options), y, truth


def fresh(states, count=40, **options):
    """Test windows and their states."""
    truth = np.repeat(states, count)
    return hums(truth, seed=99, **options), truth
