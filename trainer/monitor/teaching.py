"""From a rig's examples of one kind to its layer: the parts first, and then its own states."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from scipy.stats import median_abs_deviation

from firmware_protocol.arrays import Float32Array
from firmware_protocol.parts import NORMAL, PARTS, component_index
from trainer.detector.own_states import NEVER, fit_own_states
from trainer.detector.replay import KNOWN, factory_logits, log_odds, no_layer
from trainer.detector.rig_layer import fit_rig_layer
from trainer.learning.loop import Data
from trainer.learning.sampling import evenly
from trainer.monitor.cases import Kind
from trainer.monitor.rig_examples import Example

_SETTLING_WINDOWS = 8
"""A context with fewer windows than this says too little to learn from."""
_WINDOW_STEP = 4
_MAX_ROWS = 60
"""Of one example. Neighbouring windows share nearly all their context."""
_NOTICED_LOG_ODDS = 4.0
"""The factory model sees a change in an example that comes this near to its threshold."""
_FOLDS = 4
_DEVIATIONS = 3.0
"""How far an own state's threshold lies above its usual level in healthy examples held out."""
_USUAL_DEVIATION, _USUAL_WEIGHT = 3.0, 3
"""How those levels differ on simulated printers, in log odds, and its weight in examples."""


def class_of(label: str | None, states: Sequence[str]) -> int:
    """The two ends of a rod are one class."""
    if label is None:
        return -1
    return 1 + component_index(label) if label in PARTS else states.index(label)


@dataclass(frozen=True)
class Teacher:
    states: Sequence[str]
    kind: Kind
    threshold: float
    """The factory model's."""
    seed: int

    def layer(self, examples: Sequence[Example]) -> Float32Array:
        """(features, states). An own state that cannot be learned safely is `NEVER`."""
        parts = self._parts([each for each in examples if self._class(each) < KNOWN])
        own = np.zeros((len(parts), len(self.states) - KNOWN), np.float32)
        own[-1] = NEVER
        shown = [each for each in examples if self._class(each) >= KNOWN]
        # What surrounds a label in its recording is likely to hold that state too.
        near = {each.case.first.recording for each in shown if self.kind == "motion"}
        examples = [e for e in examples if e.case.label or e.case.first.recording not in near]
        healthy = [each for each in examples if each.case.label in (NORMAL, None)]
        # Every later check-up differs from the baseline a little, which its own cannot show.
        informed = any(not each.in_baseline for each in healthy)
        noticed = self.threshold - _NOTICED_LOG_ODDS
        if shown and healthy:
            fitted = self._own(examples, parts)
            fitted[-1] -= self._caution(examples, healthy, parts)
            for each in shown:
                state = self._class(each) - KNOWN
                seen = informed or log_odds(factory_logits(each.inputs)).max() > noticed
                if seen and _levels(each, fitted)[state] > self.threshold:
                    own[:, state] = fitted[:, state]
        return np.hstack([parts, own])

    def _class(self, example: Example) -> int:
        return class_of(example.case.label, self.states)

    def _parts(self, examples: Sequence[Example]) -> Float32Array:
        labels = np.array([self._class(each) for each in examples], np.int64)
        if not (labels > 0).any():
            return no_layer()
        rows = [_rows(each) for each in examples]
        counts = [len(own) for own in rows]
        inputs = torch.from_numpy(np.concatenate(rows))
        data = Data(inputs, labels.repeat(counts), np.arange(len(rows)).repeat(counts))
        return fit_rig_layer(data, self.kind, self.threshold, self.seed)

    def _own(self, examples: Sequence[Example], parts: Float32Array) -> Float32Array:
        labels = [max(self._class(each) - KNOWN, -1) for each in examples]
        rows, count = [_rows(each) for each in examples], len(self.states) - KNOWN
        return fit_own_states(rows, labels, count, parts, self.kind, self.threshold)

    def _caution(
        self, examples: Sequence[Example], healthy: Sequence[Example], parts: Float32Array
    ) -> Float32Array:
        """How far each own state must be lowered to spare healthy examples that it has not seen.

        Medians are used, since a few of the unlabelled examples may hold the state.
        """
        found: dict[Example, Float32Array] = {}
        for held in (healthy[fold::_FOLDS] for fold in range(min(_FOLDS, len(healthy)))):
            own = self._own([each for each in examples if each not in held], parts)
            found |= {each: _levels(each, own) for each in held}
        levels, count = np.array(list(found.values())), len(found)
        squares = (count - 1) * median_abs_deviation(levels, scale="normal") ** 2
        variance = (squares + _USUAL_WEIGHT * _USUAL_DEVIATION**2) / (count - 1 + _USUAL_WEIGHT)
        bound = np.median(levels, axis=0) + _DEVIATIONS * np.sqrt(variance * (1 + 1 / count))
        highest = np.max([bound, *(found[each] + 1 for each in found if each.case.label)], axis=0)
        return np.asarray((highest - self.threshold).clip(min=0), np.float32)


def _levels(example: Example, own: Float32Array) -> Float32Array:
    """For each own state. Levels are sought near zero, so the odds are centred first."""
    odds = example.inputs[:, : len(own)] @ own
    middle = np.median(odds, axis=0)
    return np.asarray(middle + [example.case.level(each) for each in (odds - middle).T], np.float32)


def _rows(example: Example) -> Float32Array:
    settled = example.inputs[min(_SETTLING_WINDOWS, len(example.inputs) - 1) :: _WINDOW_STEP]
    return settled[evenly(len(settled), _MAX_ROWS)]
