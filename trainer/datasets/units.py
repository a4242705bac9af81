"""Whether samples are in the units that a model needs.

The vendor's tables give the magnetic field in microtesla and the sensor gives it in counts, and
neither converts to the other. Most models have the field as an input but do not depend on it.
"""

from collections.abc import Sequence

import numpy as np

from edge.pipeline import Model
from edge.pipeline.windows import columns
from firmware_protocol.channels import MAGNETIC


def needed_units(model: Model) -> tuple[str, ...]:
    """The unit that each of the model's channels needs. It is empty where any unit will do."""
    card = model.card
    magnetic = np.isin(card.channels, MAGNETIC)
    if not magnetic.any() or not card.tests:
        return card.units
    windows = np.frombuffer(b"".join(test.window for test in card.tests), "<f4")
    windows = windows.reshape(-1, len(card.channels), card.window)
    noise = 1000 * np.random.default_rng(0).random(windows.shape, np.float32)
    before, after = model.run(windows), model.run(np.where(magnetic[:, None], noise, windows))
    if not all(map(np.array_equal, before, after)):
        return card.units
    return tuple("" if free else unit for unit, free in zip(card.units, magnetic, strict=True))


def unit_clash(model: Model, channels: Sequence[str], units: Sequence[str]) -> str | None:
    """Describe the first channel whose unit differs from the model's, or return None."""
    # A detector can do without its last three channels, the gyro's.
    places = (
        columns(model.card.channels, channels) or columns(model.card.channels[:3], channels) or ()
    )
    for place, needed in zip(places, needed_units(model), strict=False):
        if needed and units[place] and needed != units[place]:
            return f"the model reads {channels[place]} in {needed}, not in {units[place]}"
    return None
