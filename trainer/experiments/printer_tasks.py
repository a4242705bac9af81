"""The paper's Table 2, PD-1 to PD-4, on the simulator. A seed draws the printer, days and split."""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from firmware_protocol.arrays import Float32Array
from firmware_protocol.channels import CHANNELS, to_units
from firmware_protocol.checkup import checkup_gcode
from firmware_protocol.parts import NORMAL
from simulator import CHECKUP_GEOMETRY, PAPER_MOTION, Day, Printer, Simulation
from trainer.experiments.cwru import cut
from trainer.experiments.tasks import Task, assemble

_JOINTS = tuple(f"JB-{n}" for n in range(1, 7))
_BELTS = ("SB-1", "SB-2", "SB-3")
DATASETS = {
    "pd1": (NORMAL, *_JOINTS[:3]),
    "pd2": (NORMAL, *_JOINTS[:5]),
    "pd3": (NORMAL, *_JOINTS[:4], *_BELTS),
    "pd4": (NORMAL, *_JOINTS, *_BELTS),
}
MOTIONS = {"circle": PAPER_MOTION, "checkup": checkup_gcode(CHECKUP_GEOMETRY)}

RATE_HZ, WINDOW = 100, 45
POOL, TEST, MOST_LABELS = 300, 410, 30
DAYS = 5
"""Recordings of each state for training, and as many again for testing."""
_LEAD_IN_S = 7
_MOVING_G = 0.03


def printer(
    seed: int, name: str = "pd4", labels: int = 10, motion: str = "circle", one_day: bool = False
) -> Task:
    """For each state: `labels` labelled windows, 300 unlabelled, and 410 test ones from other days.

    With `one_day`, as in the paper, a state's windows all come from one recording, and the
    recordings share a day. That flatters every method.
    """
    rng = np.random.default_rng(seed)
    splits = []
    for state in DATASETS[name]:
        sizes = [MOST_LABELS + POOL, TEST]
        if one_day:
            whole = _recording(seed, state, motion, None, sum(sizes))
            train, test = np.split(rng.permutation(whole), sizes[:1])
        else:
            train, test = (
                np.concatenate(
                    [_recording(seed, state, motion, first + n, size // DAYS) for n in range(DAYS)]
                )
                for first, size in zip((0, DAYS), sizes, strict=True)
            )
            train = rng.permutation(train)
        splits.append((train[:labels], train[MOST_LABELS:], test))
    return assemble(DATASETS[name], splits, rng, RATE_HZ, CHANNELS)


@lru_cache(maxsize=600)
def _recording(seed: int, state: str, motion: str, number: int | None, count: int) -> Float32Array:
    """Windows in which the printer moves. With no `number`, all states share the day."""
    own = np.random.default_rng([seed, *state.encode(), number or 0]).integers(2**62)
    day = Day.draw(int(own))
    if number is None:
        day = replace(Day.draw(seed), seed=day.seed, start_delay_s=day.start_delay_s)
    faults = {} if state == NORMAL else {state: 1.0}
    run = Simulation(Printer.draw(seed), day, MOTIONS[motion], faults=faults, loop=True)
    run.read(_LEAD_IN_S * RATE_HZ)
    windows = np.empty((0, len(CHANNELS), WINDOW), np.float32)
    while len(windows) < count:
        more = cut(to_units(run.read(WINDOW * (count - len(windows)))).T, WINDOW)
        if motion == "checkup":
            # The check-up pauses between stroke patterns, and a resting printer shows no fault.
            more = more[more[:, :3].std(axis=2).max(axis=1) > _MOVING_G]
        windows = np.concatenate([windows, more])
    return windows
