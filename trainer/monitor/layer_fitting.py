"""Fits a rig's last layer to its examples: first the belts and rods, then the custom states.

Custom states are the owner's own states, such as a bad fan, which the factory model does not know.
Check-ups and motion each have a separate layer.
"""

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
"""The first windows of an example are skipped, because their running context is too short."""
_WINDOW_STEP = 4
_MAX_ROWS = 60
"""The most rows to take from one example. Neighbouring windows share nearly all their context."""
_NOTICED_LOG_ODDS = 4.0
"""The factory model counts as seeing a change in an example that is this close to its threshold."""
_FOLDS = 4
_DEVIATIONS = 3.0
"""A custom state's threshold lies this many standard deviations above its median alert level in
held-out healthy examples."""
_PRIOR_DEVIATION, _PRIOR_WEIGHT = 3.0, 3
"""The prior for that standard deviation, in log odds, as measured on simulated printers, and the
number of examples that the prior counts as."""


def class_of(label: str | None, states: Sequence[str]) -> int:
    """A label's class index, or -1 for no label. The two joints of a rod are one class."""
    if label is None:
        return -1
    return 1 + component_index(label) if label in PARTS else states.index(label)


@dataclass(frozen=True)
class LayerFitter:
    states: Sequence[str]
    kind: Kind
    threshold: float
    """The factory model's threshold for this kind of example."""
    seed: int

    def fit(self, examples: Sequence[Example]) -> Float32Array:
        """Return the weights, of shape (features, states), whose last row is the bias.

        A custom state that cannot be learned without risking false alerts gets the bias `NEVER`.
        """
        parts = self._fit_parts([each for each in examples if self._class(each) < KNOWN])
        custom = np.zeros((len(parts), len(self.states) - KNOWN), np.float32)
        custom[-1] = NEVER
        custom_examples = [each for each in examples if self._class(each) >= KNOWN]
        # Unlabelled motion in the same recording as a custom state probably shows that state too,
        # so it must not count as healthy.
        custom_recordings = {
            each.case.first.recording for each in custom_examples if self.kind == "motion"
        }
        examples = [
            e for e in examples if e.case.label or e.case.first.recording not in custom_recordings
        ]
        healthy = [each for each in examples if each.case.label in (NORMAL, None)]
        # Every later check-up differs a little from the baseline. Only healthy examples from
        # outside the baseline show by how much.
        knows_variation = any(not each.in_baseline for each in healthy)
        noticed = self.threshold - _NOTICED_LOG_ODDS
        if custom_examples and healthy:
            fitted = self._fit_custom_states(examples, parts)
            fitted[-1] -= self._safety_margin(examples, healthy, parts)
            for each in custom_examples:
                state = self._class(each) - KNOWN
                seen = knows_variation or log_odds(factory_logits(each.inputs)).max() > noticed
                if seen and _alert_levels(each, fitted)[state] > self.threshold:
                    custom[:, state] = fitted[:, state]
        return np.hstack([parts, custom])

    def _class(self, example: Example) -> int:
        return class_of(example.case.label, self.states)

    def _fit_parts(self, examples: Sequence[Example]) -> Float32Array:
        labels = np.array([self._class(each) for each in examples], np.int64)
        if not (labels > 0).any():
            return no_layer()
        rows = [_rows(each) for each in examples]
        counts = [len(each) for each in rows]
        inputs = torch.from_numpy(np.concatenate(rows))
        data = Data(inputs, labels.repeat(counts), np.arange(len(rows)).repeat(counts))
        return fit_rig_layer(data, self.kind, self.threshold, self.seed)

    def _fit_custom_states(self, examples: Sequence[Example], parts: Float32Array) -> Float32Array:
        labels = [max(self._class(each) - KNOWN, -1) for each in examples]
        rows, count = [_rows(each) for each in examples], len(self.states) - KNOWN
        return fit_own_states(rows, labels, count, parts, self.kind, self.threshold)

    def _safety_margin(
        self, examples: Sequence[Example], healthy: Sequence[Example], parts: Float32Array
    ) -> Float32Array:
        """How far to lower each custom state's bias, so that new healthy data raises no alert.

        The healthy examples' alert levels are estimated by cross-validation. Medians are used,
        because a few of the unlabelled examples may in fact show the state.
        """
        found: dict[Example, Float32Array] = {}
        for held in (healthy[fold::_FOLDS] for fold in range(min(_FOLDS, len(healthy)))):
            custom = self._fit_custom_states([each for each in examples if each not in held], parts)
            found |= {each: _alert_levels(each, custom) for each in held}
        levels, count = np.array(list(found.values())), len(found)
        squares = (count - 1) * median_abs_deviation(levels, scale="normal") ** 2
        variance = (squares + _PRIOR_WEIGHT * _PRIOR_DEVIATION**2) / (count - 1 + _PRIOR_WEIGHT)
        bound = np.median(levels, axis=0) + _DEVIATIONS * np.sqrt(variance * (1 + 1 / count))
        highest = np.max([bound, *(found[each] + 1 for each in found if each.case.label)], axis=0)
        return np.asarray((highest - self.threshold).clip(min=0), np.float32)


def _alert_levels(example: Example, custom: Float32Array) -> Float32Array:
    """The example's alert level for each custom state.

    `alert_level` searches only thresholds near zero, so the log odds are centred first.
    """
    odds = example.inputs[:, : len(custom)] @ custom
    middle = np.median(odds, axis=0)
    return np.asarray(
        middle + [example.case.alert_level(each) for each in (odds - middle).T], np.float32
    )


def _rows(example: Example) -> Float32Array:
    settled = example.inputs[min(_SETTLING_WINDOWS, len(example.inputs) - 1) :: _WINDOW_STEP]
    return settled[evenly(len(settled), _MAX_ROWS)]
