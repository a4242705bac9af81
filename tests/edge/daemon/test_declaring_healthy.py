"""What may become a baseline, when there is none yet to compare it with."""

import pytest

from edge.pipeline import Model, Pipeline
from firmware_protocol.channels import CHANNELS
from firmware_protocol.errors import RigwatchError
from tests.support.baseline import ORDINARY, checkup_samples


def test_a_soft_tower_is_named_and_never_averaged_with_the_tightened_one():
    pipeline = Pipeline(Model.factory())

    def check_up(day, faults=None):
        samples = checkup_samples(ORDINARY, day, faults)[:, :3]
        pipeline.feed(str(day), 0, samples, CHANNELS[:3], 100, 100.0 * day)

    check_up(1, {"SB-1": 1.5})
    assert "SB-1" in pipeline.checkup.loose
    with pytest.raises(RigwatchError, match="belt of tower A"):
        pipeline.declare_healthy(100)
    pipeline.declare_healthy(100, insist=True)
    check_up(2)
    pipeline.declare_healthy(200, insist=True)
    assert len(pipeline.baseline) == 1
    check_up(3)
    pipeline.declare_healthy(300)
    assert len(pipeline.baseline) == 2
