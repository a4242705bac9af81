"""A rig's check-ups and prints as the factory model sees them, each against the right baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from edge.pipeline import Model
from firmware_protocol.arrays import Float32Array
from firmware_protocol.parts import NORMAL, PARTS
from trainer.detector.replay import layer_inputs
from trainer.monitor.cases import Case, motion_cases, neighbours
from trainer.monitor.losses import loose_in
from trainer.monitor.report import OddLabel
from trainer.monitor.screening import Screening
from trainer.monitor.stretches import Stretch


@dataclass(frozen=True, eq=False)
class Example:
    case: Case
    inputs: Float32Array
    """A row for a check-up, or for each window."""
    quiet: bool
    """It raises no alert, and if it is motion, nor do the check-ups before and after it."""
    in_baseline: bool


class RigExamples:
    def __init__(
        self,
        factory: Model,
        stretches: Sequence[Stretch],
        checkups: Sequence[Case],
        channels: Sequence[str],
        rate_hz: float,
    ) -> None:
        screening = Screening(factory, checkups)
        self.baseline = screening.baseline
        self.examples: list[Example] = []
        self.odd: list[OddLabel] = []
        self.unoriented: set[str] = set()
        """Labels on motion that no check-up orients, and that look wrong as the sensor sits now."""
        self.looks_loose = loose_in(tuple(each.measurement for each in self.baseline), factory, ())
        """What the baseline's check-ups show, each by itself."""
        motion = motion_cases(stretches, checkups, channels, rate_hz, self.baseline[0].measurement)
        quiet: dict[Case | None, bool] = {None: False}
        for case in (*checkups, *motion):
            answers = screening.answers(case)
            found = screening.fault_candidates(case, answers)
            quiet[case] = not found and (
                case.kind == "checkup" or all(map(quiet.get, neighbours(case.first, checkups)))
            )
            if not screening.reference(case):
                continue
            if (odd := screening.oddity(case, answers)) is None:
                inputs = layer_inputs(answers)
                self.examples.append(Example(case, inputs, quiet[case], case in self.baseline))
            elif screening.is_oriented(case) or case.label not in (NORMAL, *PARTS):
                self.odd.append(odd)
            else:
                self.unoriented.add(odd.label)
