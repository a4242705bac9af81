from hypothesis import given
from hypothesis import strategies as st

from trainer.monitor.gate import GateScore, _decide
from trainer.monitor.regressions import TOLERANCE

counts = st.integers(0, 2)
scores = st.builds(
    GateScore,
    accuracy=st.sampled_from([0.5, 0.99, 1.0]),
    count=st.just(100),
    false_alarms=counts,
    missed=counts,
    unlabelled_alarms=counts,
)


@given(scores, scores)
def test_a_model_that_is_worse_in_any_way_is_called_worse_whatever_else_differs(new, old):
    worse = (
        new.false_alarms > old.false_alarms
        or new.missed > old.missed
        or new.accuracy < old.accuracy - TOLERANCE.named
    )
    decision = _decide(new, old, unit="windows")
    assert decision.worse == worse and not (worse and decision.promote)
