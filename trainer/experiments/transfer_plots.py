"""The transfer paper's figures 3, 4, 6 and 7."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from sklearn.metrics import ConfusionMatrixDisplay, auc, roc_curve

from firmware_protocol.arrays import Float64Array, IndexArray
from trainer.experiments import cwru
from trainer.transfer.eemd import IMFS, hilbert_spectra

ENVELOPE_HZ = 1000
"""A bearing's fault frequencies and their first harmonics lie below this."""


def decomposition(parts: Float64Array) -> Figure:
    figure = Figure((9, 8), layout="constrained")
    panels = figure.subplots(len(parts) + 1, sharex=True)
    names = ["signal", *(f"IMF {n + 1}" for n in range(IMFS)), "residue"]
    time_ms = np.arange(parts.shape[1]) * 1000 / cwru.RATE_HZ
    for panel, name, series in zip(panels, names, [parts.sum(axis=0), *parts], strict=True):
        panel.plot(time_ms, series, color="C0" if name == "signal" else "C3", linewidth=0.6)
        panel.set(ylabel=name, xlim=(0, time_ms[-1]))
    panels[-1].set_xlabel("time (ms)")
    return figure


def spectra(parts: Float64Array) -> Figure:
    figure = Figure((10, 7), layout="constrained")
    panels = figure.subplots(IMFS, 2, sharex="col")
    hertz = np.fft.rfftfreq(parts.shape[1], 1 / cwru.RATE_HZ)
    kinds = ("Hilbert envelope spectrum", ENVELOPE_HZ), ("Hilbert marginal spectrum", hertz[-1])
    both = hilbert_spectra(parts[:IMFS])
    for column, rows, (title, top) in zip(panels.T, both, kinds, strict=True):
        for number, (panel, row) in enumerate(zip(column, rows, strict=True), 1):
            panel.plot(hertz, row, linewidth=0.7)
            panel.set(ylabel=f"IMF {number}", xlim=(0, top))
        column[0].set_title(title)
        column[-1].set_xlabel("frequency (Hz)")
    return figure


def confusions(
    truth: IndexArray, scores: Mapping[str, Float64Array], states: Sequence[str]
) -> Figure:
    figure = Figure((13, 13), layout="constrained")
    panels = figure.subplots(-(-len(scores) // 3), 3).ravel()
    for panel, (name, values) in zip(panels, scores.items(), strict=False):
        guess = values.argmax(axis=1)
        ConfusionMatrixDisplay.from_predictions(
            truth,
            guess,
            display_labels=states,
            xticks_rotation="vertical",
            cmap="Blues",
            colorbar=False,
            ax=panel,
        )
        panel.set_title(f"{name}: {np.mean(guess == truth):.1%}")
    return figure


def roc(truth: IndexArray, scores: Mapping[str, Float64Array], states: Sequence[str]) -> Figure:
    """Each state against the rest, and with a healthy state the paper's healthy against faulty."""
    members = np.eye(len(states))[truth]
    views = {"Each state against the rest, pooled": slice(None)}
    if cwru.HEALTHY in states:
        healthy = states.index(cwru.HEALTHY)
        views["Healthy against faulty"] = slice(healthy, healthy + 1)
    figure = Figure((7 * len(views), 6), layout="constrained")
    panels = figure.subplots(1, len(views), squeeze=False)[0]
    for panel, (title, columns) in zip(panels, views.items(), strict=True):
        for name, values in scores.items():
            false, true, _ = roc_curve(members[:, columns].ravel(), values[:, columns].ravel())
            style = "--" if name.endswith("RF") else "-"
            panel.plot(false, true, style, label=f"{name} (AUC {auc(false, true):.3f})")
        panel.plot([0, 1], [0, 1], ":", color="grey")
        panel.set(title=title, xlabel="false positive rate", ylabel="true positive rate")
        panel.legend(loc="lower right")
    return figure
