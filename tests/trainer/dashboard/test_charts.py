import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_protocol.channels import to_units
from firmware_protocol.messages import Range
from tests.support.workspace import batch, new_rig, noise
from trainer.dashboard.charts import latest_plot, plot
from trainer.store.samples import SampleStore, StoredRecording

COUNT, HOLE, SPIKE = 40_000, slice(10_000, 15_000), 30_123


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    rig, counts = new_rig(tmp_path_factory.mktemp("plots")), noise(COUNT)
    counts[SPIKE, 2] = 30_000
    rig.samples.add_batch(batch("r", 0, counts[: HOLE.start]))
    rig.samples.add_batch(batch("r", HOLE.stop, counts[HOLE.stop :]))
    truth = to_units(counts)
    truth[HOLE] = np.nan
    return rig, truth


@given(start=st.integers(0, COUNT + 100), length=st.integers(1, 25_000))
def test_each_point_is_the_lowest_and_highest_of_its_samples(stored, start, length):
    rig, truth = stored
    drawn = plot(rig, Range("r", start, start + length), 50, [4, 2, 99])
    count = len(drawn.low[0])
    assert drawn.columns == [4, 2] and count <= 51
    assert drawn.start <= start and drawn.start + count * drawn.step >= start + length
    padded = np.pad(truth[:, [4, 2]], ((0, COUNT), (0, 0)), constant_values=np.nan)
    points = padded[drawn.start :][: count * drawn.step].reshape(count, drawn.step, 2)
    np.testing.assert_allclose(drawn.low, np.fmin.reduce(points, 1).T, atol=1e-3)
    np.testing.assert_allclose(drawn.high, np.fmax.reduce(points, 1).T, atol=1e-3)


def test_a_long_range_keeps_its_peak_and_its_hole_without_reading_a_sample(stored, monkeypatch):
    rig, truth = stored
    monkeypatch.delattr(SampleStore, "read")
    drawn = plot(rig, Range("r", 0, COUNT), 40, [2])
    (high,) = np.array(drawn.high)
    assert np.flatnonzero(np.isnan(high)).tolist() == [10, 11, 12, 13, 14]
    assert np.nanargmax(high) == SPIKE // drawn.step
    assert np.nanmax(high) == pytest.approx(truth[SPIKE, 2], rel=1e-5)


def test_a_range_far_past_the_end_costs_nothing(stored):
    assert len(plot(stored[0], Range("r", 0, 2**53), 100, [0]).low[0]) <= 101


def test_live_signals_are_the_rigs_own_and_never_an_imported_files(tmp_path):
    rig = new_rig(tmp_path)
    assert latest_plot(rig, 2, 500, [0]) is None
    rig.samples.add_batch(batch("r", 0, noise(1000)))
    rig.samples.add_import(StoredRecording("f", ("a",), ("",), 100, 0, "f.csv"), noise(50)[:, :1])
    drawn = latest_plot(rig, 2, 500, [0])
    assert (drawn.recording.id, drawn.start, len(drawn.low[0])) == ("r", 800, 200)
