"""One fit of one method of the SSDL paper, as a job. Each gives its scores round by round.

A result holds `test`, `accu` (equation 9) and, for self-training, `accs` (equation 10), in
percent. The first entry is for the network trained on the labelled windows alone, which is BFS.
"""

import math
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from firmware_protocol.arrays import Float32Array, IndexArray
from firmware_protocol.channels import CHANNELS
from trainer.experiments import comparison_methods, cwru, printer_tasks, tasks
from trainer.experiments.published import PaperSetting
from trainer.experiments.study import Result
from trainer.learning import paper
from trainer.learning.loop import Data, Round, self_train
from trainer.learning.network import SSAESoftmax, descend, epochs
from trainer.learning.paper import FromScratch, MagnitudeSpectra

PRINTER_MOTION = "checkup"


@dataclass(frozen=True, eq=False)
class Problem:
    """A task as the paper's network sees it. It compares by identity, so it can key a cache."""

    data: Data
    truth: IndexArray
    test_inputs: Tensor
    test_labels: IndexArray

    @classmethod
    def of(cls, task: tasks.Task) -> "Problem":
        X, X_test = task.X, task.X_test
        if task.channels == CHANNELS:
            X, X_test = _without_levels(X), _without_levels(X_test)
        spectra = MagnitudeSpectra.fit(X)
        return cls(Data(spectra(X), task.y), task.truth, spectra(X_test), task.y_test)

    def score(self, network: SSAESoftmax, result: Result) -> None:
        pool = self.data.pool
        with torch.no_grad():
            for name, inputs, labels in (
                ("test", self.test_inputs, self.test_labels),
                ("accu", self.data.inputs[pool], self.truth[pool]),
            ):
                right = network(inputs).argmax(1).numpy() == labels
                result.setdefault(name, []).append(100 * float(right.mean()))


def _without_levels(X: Float32Array) -> Float32Array:
    """Remove each window's mean and unwrap its yaw, which would identify the recording's day."""
    X, yaw = X.copy(), CHANNELS.index("yaw")
    X[:, yaw] = np.unwrap(X[:, yaw], period=360)
    return np.asarray(X - X.mean(axis=2, keepdims=True))


@lru_cache(maxsize=2)
def _problem(data: Path, dataset: str, seed: int, labels: int) -> Problem:
    if dataset in cwru.DATASETS:
        return Problem.of(tasks.bearing(data, seed, dataset, labels))
    return Problem.of(printer_tasks.printer(seed, dataset, labels, PRINTER_MOTION))


@lru_cache(maxsize=4)
def _supervised_network(
    problem: Problem, hidden: tuple[int, ...], passes: int, seed: int
) -> SSAESoftmax:
    """Train the supervised network that every method starts from. Callers must copy it."""
    data = problem.data
    labelled = Data(data.inputs[data.labelled], data.labels[data.labelled])
    return self_train(labelled, paper.ssdl(FromScratch(hidden, passes), 0), seed)[0]


@dataclass(frozen=True, kw_only=True)
class _FineTuning(FromScratch):
    """The reduced budget: each round fine-tunes the previous network, with no pre-training."""

    first: SSAESoftmax
    updates: int
    """The number of batches in each round."""

    def __call__(
        self, data: Data, this: Round, previous: SSAESoftmax | None, generator: torch.Generator
    ) -> SSAESoftmax:
        if previous is None:
            return deepcopy(self.first)
        rows, labels = this.enlarged(data)
        inputs, targets = data.inputs[rows], torch.from_numpy(labels)
        optimiser = self._optimiser(previous.parameters())
        batches = islice(epochs(len(rows), self.batch, self.updates, generator), self.updates)
        for done, batch in enumerate(batches):
            # The rate decays, or a round this short would end on the noise of its last batches.
            optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - done / self.updates)
            descend(optimiser, functional.cross_entropy(previous(inputs[batch]), targets[batch]))
        return previous


def _learner(
    problem: Problem, hidden: Sequence[int], passes: int, updates: int | None, seed: int
) -> FromScratch:
    if updates is None:
        return FromScratch(hidden, passes)
    first = _supervised_network(problem, tuple(hidden), passes, seed)
    return _FineTuning(hidden, first=first, updates=updates)


def self_training(
    problem: Problem,
    variant: str,
    setting: PaperSetting,
    passes: int,
    updates: int | None,
    seed: int,
) -> Result:
    """`updates` are shared among the rounds. Without them, this is the paper's literal recipe."""
    hidden, rounds, threshold = setting
    learner = _learner(problem, hidden, passes, updates and math.ceil(updates / rounds), seed)
    if threshold is not None:
        recipe = paper.ssdl_ss(learner, rounds, threshold)
    else:
        recipes = {"SSDL": paper.ssdl, "SSDL-SC": paper.ssdl_sc, "SSDL-ES": paper.ssdl_es}
        recipe = recipes[variant](learner, rounds)
    result: Result = {"accs": []}

    def on_round(this: Round, network: SSAESoftmax) -> None:
        problem.score(network, result)
        right = this.pseudo_labels == problem.truth[this.selected]
        result["accs"].append(100 * float(right.mean()) if len(right) else None)

    self_train(problem.data, recipe, seed, on_round)
    return result


def fit(
    data: Path,
    *,
    method: str,
    dataset: str,
    seed: int,
    labels: int,
    setting: PaperSetting,
    passes: int,
    updates: int | None,
    tuning: comparison_methods.Tuning | None = None,
) -> Result:
    problem = _problem(data, dataset, seed, labels)
    result: Result = {}
    if method == "BSU":
        learner = _learner(problem, setting.hidden, passes, updates, seed)
        everything = Round(1, problem.data.pool, problem.truth[problem.data.pool])
        first = deepcopy(learner.first) if isinstance(learner, _FineTuning) else None
        generator = torch.Generator().manual_seed(seed)
        problem.score(learner(problem.data, everything, first, generator), result)
    elif tuning is not None:
        network = deepcopy(_supervised_network(problem, setting.hidden, passes, seed))
        problem.score(network, result)
        updates = updates or passes * len(problem.truth) // FromScratch.batch
        comparison_methods.train(
            method, network, problem.data, tuning, updates, seed, lambda n: problem.score(n, result)
        )
    else:
        result = self_training(problem, method, setting, passes, updates, seed)
    return result
