"""From one condition's labelled stretches and another's unlabelled ones, to what a classifier
should train on. A printer with check-ups needs none of this: see `printers`.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import cycle

import numpy as np

from edge.pipeline.judges import MotionOnly
from edge.pipeline.windows import whole_windows
from firmware_protocol.arrays import Float32Array, IndexArray
from firmware_protocol.baseline import DETECTOR_RATE_HZ
from firmware_protocol.channels import ACCELERATION, ANGLE, MAGNETIC
from firmware_protocol.errors import RigwatchError
from firmware_protocol.model_file import IDLE_BELOW_G
from firmware_protocol.parts import NORMAL, PARTS
from trainer.learning.sampling import evenly
from trainer.monitor import Stretch
from trainer.transfer.augmentation import Graft, Variety, carry
from trainer.transfer.description import Description
from trainer.transfer.pseudo_labelling import PIECE_WINDOWS, Cutter, seed, too_far

TO_MATCH = Variety(copies=6, pitch=0.35, gain=0.3)
TO_TEACH = Variety(copies=3, pitch=0.15, gain=0.15)
GRAFT_STRENGTHS = (1.0, 0.4)
"""A real fault shows strongly in some moves and faintly in others."""
PIECES_A_STATE = 10
LEAST_SURE = 0.5
"""Of the new samples that were compared."""
NO_CHECKUP = (
    "no new recording holds a check-up, and only that shows how the sensor sits, so a model could "
    "name the wrong tower; run `rigwatch checkup` twice on the new printer"
)


@dataclass(frozen=True, kw_only=True)
class WindowFormat:
    channels: Sequence[str]
    rate_hz: float | None
    window: int
    same_machine: bool
    method: str = "match"
    features: str = "spectra"
    seed: int = 0


@dataclass(frozen=True)
class Adaptation:
    stretches: list[Stretch]
    """For `build_model`: the target with its pseudo-labels, and the source carried across."""
    seeds: list[Stretch]
    """Those parts of the target that were compared with the source."""
    distance: float | None


def portable(channels: Sequence[str]) -> list[str]:
    """Angles and the magnetic field tell where a sensor is, so they do not carry to another."""
    if not set(ACCELERATION) <= set(channels):
        return list(channels)
    return [name for name in channels if name not in (*ANGLE, *MAGNETIC)]


def adapt(
    source: Sequence[Stretch], target: Sequence[Stretch], setting: WindowFormat
) -> Adaptation:
    """Raises, with the reason, if the two sides are too far apart for a sound model."""
    if not setting.same_machine and any(stretch.label in PARTS for stretch in source):
        raise RigwatchError(NO_CHECKUP)
    cut = _cutter(source, setting)
    pieces = _source_pieces(source, cut, setting.window)
    rng = np.random.default_rng(setting.seed)
    copies = list(carry(pieces, setting.channels, TO_MATCH, rng))
    description = Description(setting.features, setting.channels, setting.seed)
    seeds = seed(copies, target, cut, description, setting.method)
    windows = Counter[str | None]()
    for stretch in seeds.stretches:
        windows[stretch.label] += len(cut(stretch)[0])
    if windows[None] > (1 - LEAST_SURE) * windows.total():
        raise too_far("most of the new recordings are as like one known state as another")
    healthy = [s for s in seeds.stretches if s.label == NORMAL]
    if not healthy and any(stretch.label == NORMAL for stretch in source):
        likeliest = max(filter(None, windows), key=windows.__getitem__)
        raise RigwatchError(
            f"no new recording looks healthy (most look like {likeliest}), so no model was made; "
            "tighten that part and record again, or if it is sound, `rigwatch label normal`"
        )

    # The same machine keeps its own recordings, and so its old speed too.
    same = setting.same_machine
    carried = pieces if same else list(carry(pieces, setting.channels, TO_TEACH, rng))
    new = _in_new_condition(carried, seeds.stretches, cut, setting.window)
    stretches = [*seeds.stretches, *new, *(source if same else carried)]
    return Adaptation(stretches, seeds.stretches, seeds.distance)


def _in_new_condition(
    source: Sequence[Stretch], seeds: Sequence[Stretch], cut: Cutter, window: int
) -> Iterator[Stretch]:
    """More of each state as it sounds in the target, to weigh as much as the source does.

    A state that the target holds is cut into windows afresh. One that it lacks is grafted onto its
    healthy pieces: were only `normal` to sound like the target, that sound would stand for health.
    """

    def windows(state: str | None) -> Float32Array:
        return np.concatenate([cut(stretch)[0] for stretch in source if stretch.label == state])

    found = _pieces(seeds, cut, window)
    states = dict.fromkeys(stretch.label for stretch in source)
    grafted = states.keys() - found if NORMAL in found and NORMAL in states else set()
    for state in states:
        if state in grafted:
            graft, strengths = Graft(windows(NORMAL), windows(state)), cycle(GRAFT_STRENGTHS)
            made = list(map(graft, found[NORMAL], strengths))
        elif state == NORMAL and grafted:
            continue  # more of it would outweigh the grafts
        else:
            shifts = (window // 3, 2 * window // 3)
            made = [piece.part(shift) for piece in found.get(state, ()) for shift in shifts]
        yield from (replace(stretch, label=state, carried=True) for stretch in made)


def _cutter(source: Sequence[Stretch], setting: WindowFormat) -> Cutter:
    def cutter(idle_below_g: float) -> Cutter:
        detector = MotionOnly(setting.channels, setting.rate_hz or DETECTOR_RATE_HZ, idle_below_g)

        def cut(stretch: Stretch) -> tuple[Float32Array, IndexArray]:
            windows = whole_windows(stretch.samples, setting.window)
            rows = np.flatnonzero(detector.moving(windows))
            return windows[rows].transpose(0, 2, 1), rows * setting.window

        return cut

    # A machine on which nothing ever moves is not a printer, and is never idle.
    cut = cutter(IDLE_BELOW_G)
    return cut if any(len(cut(stretch)[0]) for stretch in source) else cutter(0.0)


def _pieces(
    stretches: Sequence[Stretch], cut: Cutter, window: int
) -> dict[str | None, list[Stretch]]:
    """A bounded number for each state, evenly over its stretches.

    Each passes for a recording. Were all of one side's windows of a state held out together,
    validation would wrongly find that the model cannot name it.
    """
    by_state = defaultdict(list)
    for stretch in stretches:
        starts = cut(stretch)[1]
        if len(starts) >= 2:  # a copy may be shorter than its original
            for part in np.array_split(starts, max(1, len(starts) // PIECE_WINDOWS)):
                piece = stretch.part(int(part[0]), part[-1] + window)
                name = f"{piece.recording}+{piece.start}"
                by_state[stretch.label].append(replace(piece, recording=name))
    return {
        state: [pieces[index] for index in evenly(len(pieces), PIECES_A_STATE)]
        for state, pieces in by_state.items()
    }


def _source_pieces(source: Sequence[Stretch], cut: Cutter, window: int) -> list[Stretch]:
    by_state = _pieces(source, cut, window)
    if still := [stretch.label for stretch in source if stretch.label not in by_state]:
        raise RigwatchError(
            f"nothing labelled {still[0]} shows the printer moving for two windows; label it again"
        )
    if len(by_state) < 2:
        raise RigwatchError(
            "the source has one state only, so there is nothing to carry; run `rigwatch label "
            "normal --checkups 2` and `rigwatch train` on the new side"
        )
    return [piece for pieces in by_state.values() for piece in pieces]
