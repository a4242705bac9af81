"""The SSDL experiments' scores and plots. `Runs` are the results of one job, one for each seed."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray

from trainer.experiments import published
from trainer.experiments.study import Result

Runs = Sequence[Result]


def last(runs: Runs) -> list[float]:
    return [run["test"][-1] for run in runs]


def best(runs: Runs) -> list[float]:
    """What the paper reports (its steps 9 to 11). It lets the test set choose the model."""
    return [max(run["test"]) for run in runs]


def mean_curve(runs: Runs, name: str) -> NDArray[np.float64]:
    """The mean over seeds for each round. It is NaN where no seed has a value."""
    values = np.ma.masked_invalid(np.array([run[name] for run in runs], dtype=float))
    return np.asarray(values.mean(axis=0).filled(np.nan))


def title(dataset: str) -> str:
    name = f"{dataset[:2].upper()}-{dataset[2:]}"
    return f"{name} (simulated)" if dataset.startswith("pd") else name


def bars(
    runs: Mapping[tuple[str, str], Runs], datasets: Sequence[str], methods: Sequence[str]
) -> Figure:
    columns = min(len(datasets), 4)
    rows = -(-len(datasets) // columns)
    figure = Figure(figsize=(max(3.4 * columns, 7), 3.1 * rows + 0.4), layout="constrained")
    for place, dataset in enumerate(datasets, 1):
        axes = figure.add_subplot(rows, columns, place, title=title(dataset), ylim=(0, 104))
        honest, chosen = (
            [float(np.mean(score(runs[dataset, method]))) for method in methods]
            for score in (last, best)
        )
        drawn = axes.bar(methods, honest, color="#a6c8e0", label="honest")
        axes.bar_label(drawn, fmt="%.1f", label_type="center", fontsize=8)
        axes.plot(methods, chosen, "_", color="C0", ms=20, mew=1.5, label="best round on test")
        theirs = dict(zip(published.METHODS, published.ACCURACY[dataset], strict=True))
        in_paper = [theirs.get(method, np.nan) for method in methods]
        axes.plot(methods, in_paper, "D", color="C3", ms=5, label="the paper")
        axes.tick_params(axis="x", labelsize=8)
        if place % columns == 1 % columns:
            axes.set_ylabel("percent right")
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=3)
    return figure


def rounds(runs: Mapping[tuple[str, str], Runs], datasets: Sequence[str]) -> Figure:
    figure = Figure(figsize=(13, 3 * len(datasets) + 0.4), layout="constrained")
    panels = figure.subplots(len(datasets), len(published.VARIANTS), sharey="row", squeeze=False)
    for row, dataset in zip(panels, datasets, strict=True):
        row[0].set_ylabel("percent right")
        for axes, variant in zip(row, published.VARIANTS, strict=True):
            for name in ("accu", "accs"):
                axes.plot(mean_curve(runs[dataset, variant], name), ".-", label=name.capitalize())
            axes.set(title=f"{variant} on {title(dataset)}", xlabel="round")
            axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        row[0].set_ylim(top=min(row[0].get_ylim()[1], 100.3))
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def label_counts(runs: Mapping[str, Sequence[Runs]]) -> Figure:
    figure, counts = Figure(figsize=(9, 4), layout="constrained"), published.LABEL_COUNTS
    axes = figure.add_subplot(xlabel="labelled windows for each state", ylabel="percent right")
    for number, (dataset, groups) in enumerate(runs.items()):
        name, colour = title(dataset), f"C{number}"
        for score, line, kind in ((last, "o-", "honest"), (best, ":", "best round on test")):
            means = [np.mean(score(group)) for group in groups]
            axes.plot(counts, means, line, color=colour, label=f"{name}, {kind}")
        theirs = published.ACCURACY[dataset][published.METHODS.index("SSDL")]
        axes.plot(counts[0], theirs, "D", color=colour, label="the paper's real printer")
    axes.set_xticks(counts)
    figure.legend(loc="outside right center")
    return figure


def heat_maps(
    scores: Mapping[str, NDArray[np.float64]], rows: Sequence[str], columns: Sequence[str]
) -> Figure:
    figure = Figure(figsize=(13, 1.2 + 0.32 * len(rows)), layout="constrained")
    lowest = min(values.min() for values in scores.values())
    panels = figure.subplots(1, len(scores), sharey=True)
    for axes, (name, values) in zip(panels, scores.items(), strict=True):
        axes.imshow(values, cmap="YlGn", vmin=lowest, vmax=100 + (100 - lowest), aspect="auto")
        axes.set_title(name)
        axes.set_xticks(range(len(columns)), columns)
        axes.set_yticks(range(len(rows)), rows)
        for (row, column), value in np.ndenumerate(values):
            axes.text(column, row, f"{value:.1f}", ha="center", va="center", fontsize=9)
    return figure
