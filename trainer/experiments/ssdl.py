"""The SSDL paper's section 5: each of its tables and figures, as a section of Markdown."""

from collections.abc import Callable, Sequence

import numpy as np

from trainer.experiments import cwru, fits, published, ssdl_plots
from trainer.experiments.budgets import EFFORTS
from trainer.experiments.comparison_methods import COMPARISON_METHODS, Tuning
from trainer.experiments.published import SETTINGS, VARIANTS, PaperSetting
from trainer.experiments.ssdl_plots import Runs, best, last, title
from trainer.experiments.study import FitJob, Study, spread, table


def _job(
    study: Study,
    method: str,
    dataset: str,
    seed: int,
    *,
    labels: int = 10,
    setting: PaperSetting | None = None,
    tuning: Tuning | None = None,
) -> FitJob:
    """A method with no setting of its own in Tables 4 and 5 takes SSDL's network."""
    study.need(cwru.DATASETS.get(dataset, ()))
    effort = EFFORTS[study.budget]
    return FitJob(
        fits.fit,
        method=method,
        dataset=dataset,
        seed=seed,
        labels=labels,
        setting=setting or SETTINGS[dataset].get(method, SETTINGS[dataset]["SSDL"]),
        passes=effort.passes,
        updates=effort.updates,
        tuning=tuning,
    )


def _variants(study: Study, datasets: Sequence[str]) -> dict[tuple[str, str], Runs]:
    jobs = {
        (dataset, variant, seed): _job(study, variant, dataset, seed)
        for dataset in datasets
        for seed in study.seeds
        for variant in VARIANTS
    }
    results = study.run("Ablations", jobs)
    return {(d, v): [results[d, v, s] for s in study.seeds] for d in datasets for v in VARIANTS}


def _comparison_runs(study: Study, datasets: Sequence[str]) -> dict[tuple[str, str], Runs]:
    choices: dict[str, Sequence[Tuning | None]] = {"SSDL": [None], "BSU": [None]}
    choices |= dict.fromkeys(COMPARISON_METHODS, EFFORTS[study.budget].tunings)
    jobs = {
        (dataset, method, seed, tuning): _job(study, method, dataset, seed, tuning=tuning)
        for dataset in datasets
        for seed in study.seeds
        for method, tunings in choices.items()
        for tuning in tunings
    }
    results = study.run("Table 6", jobs)
    runs: dict[tuple[str, str], Runs] = {
        (dataset, method): [
            # The pool's hidden labels choose each method's hyperparameters. Test labels never do.
            max((results[dataset, method, seed, t] for t in tunings), key=lambda r: r["accu"][-1])
            for seed in study.seeds
        ]
        for dataset in datasets
        for method, tunings in choices.items()
    }
    for dataset in datasets:
        runs[dataset, "BFS"] = [{"test": run["test"][:1]} for run in runs[dataset, "SSDL"]]
    return runs


def _both_scores(
    runs: dict[tuple[str, str], Runs],
    datasets: Sequence[str],
    methods: Sequence[str],
    in_paper: Callable[[str, str], str],
) -> list[str]:
    parts = []
    for heading, score in (
        ("Honest score: the last round", last),
        ("The paper's score: the round that is best on the test set", best),
    ):
        rows = [
            [title(d), *(spread(score(runs[d, m])) + in_paper(d, m) for m in methods)]
            for d in datasets
        ]
        parts += [f"### {heading}", table(["Data set", *methods], rows)]
    return parts


def _published(dataset: str, method: str) -> str:
    if method not in published.METHODS:
        return ""
    return f" ({published.ACCURACY[dataset][published.METHODS.index(method)]:.2f})"


def comparison(study: Study, datasets: Sequence[str]) -> list[str]:
    runs = _comparison_runs(study, datasets)
    return [
        "## Table 6: SSDL, the comparison methods and the baselines",
        "The paper's figure is in brackets. BFS learns from the labelled windows alone, and BSU "
        "from all training windows with their true labels. Settings tried for each of MixMatch, MT "
        f"and LTI: {len(EFFORTS[study.budget].tunings)}, chosen by accuracy on the unlabelled "
        "windows.",
        *_both_scores(runs, datasets, published.METHODS, _published),
        study.plot(ssdl_plots.bars(runs, datasets, published.METHODS), "table6", "Table 6"),
    ]


def ablations(study: Study, datasets: Sequence[str]) -> list[str]:
    runs = _variants(study, datasets)
    return [
        "## Figure 5: ablations",
        "SSDL-SS selects by a fixed threshold, SSDL-SC by the Softmax's confidence, and SSDL-ES "
        "without equal numbers for each state. The paper finds SSDL much better than all three; "
        "only its figure for SSDL, in brackets, is printed as a number.",
        *_both_scores(runs, datasets, VARIANTS, _published),
        study.plot(ssdl_plots.bars(runs, datasets, VARIANTS), "ablations", "Figure 5"),
    ]


def curves(study: Study, datasets: Sequence[str]) -> list[str]:
    runs = _variants(study, datasets)
    rows = [
        [title(dataset), variant]
        + [
            "none selected" if np.isnan(value) else f"{value:.1f}"
            for name, first in (("accu", 0), ("accs", 1))
            for value in ssdl_plots.mean_curve(group, name)[[first, -1]]
        ]
        for (dataset, variant), group in runs.items()
    ]
    heading = ["Data set", "Method", "First Accu", "Last Accu", "First Accs", "Last Accs"]
    return [
        "## Figures 6 and 7: Accu and Accs, round by round",
        "Accu is the accuracy on the unlabelled windows, and Accs that of the selected "
        "pseudo-labels. In the paper, SSDL-SS's Accs falls steeply and its Accu stalls.",
        table(heading, rows),
        study.plot(ssdl_plots.rounds(runs, datasets), "curves", "Figures 6 and 7"),
    ]


def label_counts(study: Study, datasets: Sequence[str]) -> list[str]:
    counts = published.LABEL_COUNTS
    jobs = {
        (dataset, count, seed): _job(study, "SSDL", dataset, seed, labels=count)
        for seed in study.seeds
        for dataset in datasets
        for count in counts
    }
    results = study.run("Label counts", jobs)
    runs = {d: [[results[d, n, s] for s in study.seeds] for n in counts] for d in datasets}
    rows = [
        [title(dataset), name, *(spread(score(group)) for group in runs[dataset])]
        for dataset in datasets
        for name, score in (("honest", last), ("best round on test", best))
    ]
    return [
        "## Figure 8: SSDL by the number of labelled windows for each state",
        table(["Data set", "Score", *map(str, counts)], rows),
        study.plot(ssdl_plots.label_counts(runs), "labels", "Figure 8"),
    ]


def grid(study: Study, datasets: Sequence[str]) -> list[str]:
    effort, (dataset,) = EFFORTS[study.budget], datasets
    layers, rounds = effort.grid_layers, effort.grid_rounds
    jobs = {
        (hidden, count, seed): _job(
            study, "SSDL", dataset, seed, setting=PaperSetting(hidden, count)
        )
        for seed in study.seeds
        for hidden in layers
        for count in rounds
    }
    results = study.run("Table 3", jobs)
    runs = [[[results[h, n, s] for s in study.seeds] for n in rounds] for h in layers]
    scores = {
        "Honest": np.array([[np.mean(last(cell)) for cell in row] for row in runs]),
        "Best round on test": np.array([[np.mean(best(cell)) for cell in row] for row in runs]),
        "The paper": np.array(
            [[published.GRID[h][published.GRID_ROUNDS.index(n)] for n in rounds] for h in layers]
        ),
    }
    names, columns = ["-".join(map(str, h)) for h in layers], [f"ξ = 1/{n}" for n in rounds]
    cells = np.stack(list(scores.values()), axis=-1)
    rows = [
        [name, *("{:.1f} / {:.1f} ({:.2f})".format(*cell) for cell in row)]
        for name, row in zip(names, cells, strict=True)
    ]
    return [
        f"## Table 3: network and enlarging factor, on {title(dataset)}",
        "Each cell: honest score / best round on test (the paper's figure).",
        table(["Hidden layers", *columns], rows),
        study.plot(ssdl_plots.heat_maps(scores, names, columns), "grid", "Table 3"),
    ]


SECTIONS: dict[str, tuple[Callable[[Study, Sequence[str]], list[str]], Sequence[str]]] = {
    "table6": (comparison, tuple(SETTINGS)),
    "ablations": (ablations, tuple(SETTINGS)),
    "curves": (curves, ("bd1", "bd4")),
    "labels": (label_counts, ("pd3", "pd4")),
    "grid": (grid, ("bd1",)),
}
"""Each section, and the data sets that the paper shows it for."""


def preface(study: Study) -> str:
    return (
        "The SSDL paper's scores are percent right on the test windows. BD-1 to BD-4 are the CWRU "
        "bearing recordings. PD-1 to PD-4 are **simulated**, and tested on other days than they "
        "were trained on; the paper's are from a real printer, within one recording, so the two "
        f"are not comparable. {EFFORTS[study.budget].describe()}"
    )
