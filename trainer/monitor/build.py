"""Builds a rig's model: a detector if it has healthy check-ups, and a classifier if not."""

from collections.abc import Sequence

import numpy as np

from firmware_protocol.baseline import DETECTOR_WINDOW
from firmware_protocol.errors import RigwatchError
from firmware_protocol.parts import NORMAL
from trainer.monitor.checkups import measure_checkups
from trainer.monitor.report import Built, EarlierBaseline, Progress
from trainer.monitor.stretches import Stretch, in_order

_WINDOW_IGNORED = (
    "--window has no effect here: a printer's detector always takes windows of 0.45 s, and "
    "carries its context from one to the next."
)


def build_model(
    stretches: Sequence[Stretch],
    *,
    channels: Sequence[str],
    units: Sequence[str],
    rate_hz: float | None,
    window: int = 45,
    seed: int = 0,
    progress: Progress | None = None,
    hold_out: bool = True,
    earlier: EarlierBaseline | None = None,
) -> Built:
    """Build a detector if a whole check-up is labelled `normal`, and a classifier otherwise.

    `window` and `hold_out` apply only to a classifier: see `build_classifier`. `earlier` applies
    only to a detector.
    """
    progress = progress or (lambda done, doing: None)
    progress(0.0, "finding the check-ups")
    stretches = _validated(stretches, channels, window)
    recorded = in_order(stretch for stretch in stretches if not stretch.augmented)
    checkups = measure_checkups(recorded, channels, rate_hz)
    # Each of these imports torch, which takes seconds.
    if rate_hz and any(checkup.label == NORMAL for checkup in checkups):
        from trainer.monitor.build_detector import build_detector

        built = build_detector(recorded, checkups, channels, rate_hz, seed, progress, earlier)
        return built if window == DETECTOR_WINDOW else built.with_notes(_WINDOW_IGNORED)
    from trainer.monitor.build_classifier import build_classifier

    return build_classifier(stretches, channels, units, rate_hz, window, seed, progress, hold_out)


def _validated(stretches: Sequence[Stretch], channels: Sequence[str], window: int) -> list[Stretch]:
    if window < 1:
        raise RigwatchError(f"a window cannot have {window} samples; try 45")
    for stretch in stretches:
        if stretch.samples.shape[1:] != (len(channels),) or not np.isfinite(stretch.samples).all():
            raise RigwatchError(
                f"recording {stretch.recording} does not hold a number for each of "
                f"{', '.join(channels)} in every sample; import it again"
            )
    if not any(stretch.label and len(stretch.samples) >= window for stretch in stretches):
        raise RigwatchError(
            f"no labelled stretch is as long as a window of {window} samples; label more"
        )
    return [stretch for stretch in stretches if len(stretch.samples)]
