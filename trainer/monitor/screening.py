"""Chooses a rig's baselines, and finds the labels that the samples plainly contradict."""

from collections.abc import Sequence
from itertools import groupby

from edge.pipeline import Model
from edge.pipeline.detector import Detector, DetectorOutput
from edge.pipeline.evidence import FaultCandidate
from firmware_protocol.baseline import MAX_CHECKUPS
from firmware_protocol.parts import NORMAL, PARTS, UNKNOWN, component
from trainer.monitor.cases import Case, neighbours
from trainer.monitor.report import OddLabel

FOUNDERS = MAX_CHECKUPS + 2
"""The first healthy check-ups after a repair. The baseline is chosen from these, so it stays put
when an owner goes on calling a wearing printer `normal`."""
_PLAINLY = 2.0
"""The log odds past its threshold at which a case that names no part contradicts `normal`. One
that is nearer may just be a noisy rig's, and raises that rig's threshold."""
_SURE = 0.95
"""The probability of another state that contradicts a fault's label."""


class Screening:
    """Everything is judged by the factory model, which no label has touched."""

    def __init__(self, factory: Model, checkups: Sequence[Case]) -> None:
        """The check-ups must be in order, and one at least labelled `normal`."""
        self._factory, self._checkups = factory, checkups
        self._detectors: dict[tuple[Case, ...], Detector] = {}
        self._baselines: list[tuple[Case, ...]] = []
        healthy = [each for each in checkups if each.label == NORMAL]
        for _, own in groupby(healthy, lambda each: each.first.repairs_since):
            since: list[Case] = []
            for each in own:
                if each.first.confirmed and since and self._differs(each, self._agreeing(since)):
                    self._baselines.append(self._agreeing(since))
                    since = []
                since.append(each)
            self._baselines.append(self._agreeing(since))

    @property
    def baseline(self) -> tuple[Case, ...]:
        return self._baselines[-1]

    def reference(self, case: Case) -> tuple[Case, ...]:
        """The baseline of its time, less the case itself."""
        era = case.first.repairs_since
        own = [each for each in self._baselines if each[0].first.repairs_since == era]
        begun = [each for each in own or self._baselines if each[0].first.place <= case.first.place]
        chosen = begun[-1] if begun else (own or self._baselines)[0]
        return tuple(each for each in chosen if each is not case)

    def answers(self, case: Case) -> DetectorOutput:
        return self._against(case, self.reference(case))

    def fault_candidates(self, case: Case, answers: DetectorOutput) -> list[FaultCandidate]:
        return case.fault_candidates(answers, self._factory.card)

    def oddity(self, case: Case, answers: DetectorOutput) -> OddLabel | None:
        if case.label is None or case.first.confirmed or case in self.baseline:
            return None
        if case.label == NORMAL and not self.reference(case):
            return None
        looks_like = self._contradiction(case, case.label, answers)
        if looks_like is None:
            return None
        return OddLabel.of(case.ranges, case.label, looks_like, case.kind)

    def is_oriented(self, case: Case) -> bool:
        """Whether a check-up shows how the sensor sat. A repair may have turned it."""
        return not case.first.repairs_since or any(neighbours(case.first, self._checkups))

    def _contradiction(self, case: Case, label: str, answers: DetectorOutput) -> str | None:
        found = self.fault_candidates(case, answers)
        if label == NORMAL:
            named = [each for each in found if each.state != UNKNOWN]
            found = named or case.fault_candidates(answers, self._factory.card, _PLAINLY)
            return found[-1].state if found else None
        if not found:
            # A print may hide a loose part, and the factory model may not see an owner's own state.
            judged = case.kind == "checkup" and label in PARTS
            return NORMAL if judged and answers.probabilities[0, 0] >= _SURE else None
        if label not in PARTS or any(component(each.state) == component(label) for each in found):
            return None
        best = found[-1]
        return best.state if best.state != UNKNOWN and best.probability >= _SURE else None

    def _agreeing(self, healthy: Sequence[Case]) -> tuple[Case, ...]:
        """The first few, less those that look loose beside the others, the worst first."""
        kept = list(healthy[:FOUNDERS])
        while len(kept) > 1:
            odd = {}
            for each in kept:
                others = tuple(other for other in kept if other is not each)
                if not each.first.confirmed and self._differs(each, others):
                    # Two check-ups differ from each other alike, so each is also judged alone.
                    odd[each] = sum(self._against(each, by).log_odds()[0] for by in (others, ()))
            if not odd:
                break
            kept.remove(max(odd, key=odd.__getitem__))
        return tuple(kept[:MAX_CHECKUPS])

    def _differs(self, case: Case, others: tuple[Case, ...]) -> bool:
        return self._contradiction(case, NORMAL, self._against(case, others)) is not None

    def _against(self, case: Case, reference: tuple[Case, ...]) -> DetectorOutput:
        if reference not in self._detectors:
            baseline = tuple(each.measurement for each in reference)
            self._detectors[reference] = Detector(self._factory, baseline, with_features=True)
        return case.answers(self._detectors[reference])
