"""Builds a classifier, for data with no healthy check-up, such as bearing recordings."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from edge.pipeline.motion import STILL_FACTOR, excitation_level
from edge.pipeline.status import suits_detector
from edge.pipeline.windows import columns, whole_windows
from firmware_protocol.baseline import DETECTOR_RATE_HZ
from firmware_protocol.channels import ACCELERATION, INERTIAL, Samples
from firmware_protocol.model_file import IDLE_BELOW_G, ModelCard, Thresholds
from firmware_protocol.parts import NORMAL
from trainer.export.model_file import export_onnx
from trainer.learning.ssdl import SSDLClassifier
from trainer.monitor.report import Built, Progress, Report, how_validated
from trainer.monitor.stretches import Stretch, count_windows, split
from trainer.monitor.validation import Validation

_FEWEST_VOTES = 6.0
"""The lowest CUSUM value at which a classifier may raise an alert."""
_PERSISTENCE = 0.99
"""The probability that the machine keeps its state from one window to the next."""
_REST_CONTRAST = 4.0
"""A state's windows are taken to include rest if its high excitation levels are this many times its
low ones."""


@dataclass(frozen=True)
class _WindowCutter:
    """Cuts stretches into windows. Unlabelled windows in which the machine is idle are left out."""

    length: int
    acceleration: list[int] | None
    idle_below_g: float

    def of(self, stretch: Stretch) -> Samples:
        windows = whole_windows(stretch.samples, self.length)
        if stretch.label or not (self.acceleration and self.idle_below_g and len(windows)):
            return windows
        moving: Samples = windows[
            excitation_level(windows[:, :, self.acceleration]) >= self.idle_below_g
        ]
        return moving

    def examples(
        self, stretches: Sequence[Stretch]
    ) -> tuple[Samples, NDArray[np.object_], NDArray[np.int64]]:
        """The classifier's X, y and groups, with each recording's windows in order."""
        ordered = sorted(stretches, key=lambda stretch: stretch.range)
        windows = [self.of(stretch) for stretch in ordered]
        counts = [len(own) for own in windows]
        labels = np.array([stretch.label or -1 for stretch in ordered], object)
        groups = np.unique([stretch.recording for stretch in ordered], return_inverse=True)[1]
        X = np.concatenate(windows).transpose(0, 2, 1)
        return X, np.repeat(labels, counts), np.repeat(groups, counts)


def build_classifier(
    stretches: Sequence[Stretch],
    channels: Sequence[str],
    units: Sequence[str],
    rate_hz: float | None,
    window: int,
    seed: int,
    progress: Progress,
    hold_out: bool,
) -> Built:
    """Train a classifier, validate it on held-out labels and export it.

    With `hold_out`, a state that has plenty of labels is never trained on its held-out part, so
    that later models can be compared on it. Otherwise the model is validated on that part and then
    trained again with it.
    """
    stretches = [stretch for stretch in stretches if len(stretch.samples) >= window]
    labelled = [stretch for stretch in stretches if stretch.label]
    states = sorted({str(stretch.label) for stretch in labelled})
    acceleration = columns(ACCELERATION, channels)
    noise_factor = max(1.0, (rate_hz or 0) / DETECTOR_RATE_HZ) ** 0.5
    idle_below_g = _idle_below_g(labelled, window, acceleration, IDLE_BELOW_G * noise_factor)
    cutter = _WindowCutter(window, acceleration, idle_below_g)
    progress(0.05, "setting some labels aside to test on")
    parts = split(labelled, window)
    final = parts.final if hold_out else labelled
    # With one state there is no class boundary to refine, and unlabelled windows could only blur
    # what counts as normal. Held-out recordings are kept out of the unlabelled pool too.
    held_recordings = {s.recording for s in parts.held} - {s.recording for s in parts.training}
    pool = [
        s
        for s in stretches
        if len(states) > 1 and not s.label and s.recording not in held_recordings
    ]
    refit = count_windows(final, window) > count_windows(parts.training, window)

    def fit(chosen: list[Stretch], begin: float, end: float, doing: str) -> SSDLClassifier:
        return SSDLClassifier(tuple(channels), rate_hz, seed).fit(
            *cutter.examples(chosen + pool),
            lambda done, total: progress(begin + (end - begin) * done / total, doing),
        )

    classifier = fit(parts.training, 0.1, 0.5 if refit else 0.9, "training")
    progress(0.5 if refit else 0.9, "testing on the labels set aside")
    validation = _validate(classifier, cutter, parts.held)
    if refit:
        classifier = fit(final, 0.5, 0.9, "training on all the labels")
    progress(0.9, "writing the model file")
    card = classifier.card()
    card = replace(
        card,
        units=tuple(units),
        thresholds=Thresholds(
            unknown_below=card.thresholds.unknown_below,
            idle_below_g=idle_below_g / noise_factor,
            alarm_votes=validation.votes_to_alarm(_FEWEST_VOTES),
        ),
        needs_checkups=set(INERTIAL) <= set(channels) and suits_detector(channels, rate_hz),
        names=tuple(s for s in card.states if s != NORMAL and validation.can_name(s)),
        persistence=_PERSISTENCE,
        ends_told_apart=validation.ends_told_apart(),
    )
    onnx = export_onnx(classifier.module_, card, classifier.examples_)
    by_state = validation.accuracy_by_state()
    report = Report(
        states=card.states,
        labelled_windows={
            state: count_windows((s for s in labelled if s.label == state), window)
            for state in states
        },
        unlabelled_windows=sum(len(cutter.of(stretch)) for stretch in pool),
        validation="none" if not by_state else "time" if parts.by_time else "recordings",
        validated=how_validated(card.states, parts.by_time, by_state, refit),
        held_out_windows=len(validation.truth),
        accuracy=float(np.mean(list(by_state.values()))) if by_state else None,
        accuracy_by_state=by_state,
        notes=tuple(_advice(card)),
    )
    progress(1.0, "done")
    return Built(onnx, report, tuple(stretch.range for stretch in final + pool))


def _idle_below_g(
    labelled: Sequence[Stretch], window: int, acceleration: list[int] | None, default_g: float
) -> float:
    """The excitation level below which a window is idle.

    It is set from the level at rest if the labelled windows include rest. Otherwise it lies below
    all of them.
    """
    if acceleration is None:
        return 0.0
    levels: dict[str | None, list[NDArray[np.float64]]] = {}
    for stretch in labelled:
        windows = whole_windows(stretch.samples[:, acceleration], window)
        levels.setdefault(stretch.label, []).append(excitation_level(windows))
    limits = []
    for own in levels.values():
        least, quiet, loud = np.quantile(np.concatenate(own), (0, 0.05, 0.9))
        rests = quiet * _REST_CONTRAST < loud
        limits.append(STILL_FACTOR * quiet if rests else least / STILL_FACTOR**0.5)
    return float(min(default_g, *limits))


def _validate(
    classifier: SSDLClassifier, cutter: _WindowCutter, held: Sequence[Stretch]
) -> Validation:
    states = tuple(map(str, classifier.classes_))
    if not held:
        return Validation(states, np.empty(0, str), np.empty((0, 1), np.float32), np.empty(0, bool))
    X, y, _ = cutter.examples(held)
    return Validation(
        states,
        y.astype(str),
        classifier.predict_proba(X).astype(np.float32),
        classifier.score_samples(X) >= classifier.unknown_below_,
    )


def _advice(card: ModelCard) -> Iterator[str]:
    if card.states == (NORMAL,) and not card.needs_checkups:
        yield "Only `normal` is labelled, so any fault is reported as `unknown`."
    if unnamed := [s for s in card.states if s != NORMAL and s not in (card.names or ())]:
        yield (
            f"Held-out windows did not show that the model can name {', '.join(unnamed)}, so "
            "alerts will say `unknown` instead. Label more of it."
        )
    if NORMAL not in card.states:
        yield "No state is called `normal`, so a rig that runs this model alerts on every state."
    if card.needs_checkups:
        yield (
            "No whole check-up is labelled `normal`, so this model judges only the motion that was "
            "labelled, and no print. Run `rigwatch label normal --checkups 2` and train again."
        )
    elif set(INERTIAL) <= set(card.channels):
        yield (
            "Prints and check-ups can be judged only at a known rate of 100 Hz or more; with this "
            "model, any unfamiliar motion raises `unknown`."
        )
