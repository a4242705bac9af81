import pytest

from firmware_protocol.channels import CHANNELS
from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Range
from tests.support.workspace import batch, new_rig, noise
from trainer.datasets.dataset import choose_layout, training_set
from trainer.datasets.sampler import Sampler
from trainer.store.ranges import intersect, length


@pytest.fixture
def rig(tmp_path):
    return new_rig(tmp_path)


def record(rig, name, state, count=900, width=12, rate_hz=100):
    rig.samples.add_batch(batch(name, 0, noise(count)[:, :width], rate_hz, CHANNELS[:width]))
    if state:
        rig.labels.add(state, [Range(name, 0, count)], "test")


def test_a_bounded_sample_keeps_a_rare_state(rig):
    record(rig, "labelled", "normal")
    counts = noise(1_500_000)
    rare = Range("month", 702_000, 711_000)
    counts[rare.start : rare.stop, 3:6] *= 4
    rig.samples.add_batch(batch("month", 0, counts))
    sampler = Sampler(rig, choose_layout(rig, 45)[0], 45)
    taken = [stretch.range for stretch in sampler.unlabelled(max_windows=2000)]
    assert 0.6 * 2000 * 45 <= length(taken) <= 2000 * 45
    assert length(intersect(taken, [rare])) == 9000
    assert not intersect(taken, [Range("labelled", 0, 900)])


def test_a_state_at_another_rate_is_refused_by_name(rig):
    record(rig, "a", "normal", count=2000)
    record(rig, "b", "JB-1", rate_hz=10)
    with pytest.raises(RigwatchError, match=r"recording b of JB-1 is at 10 Hz .* 100 Hz"):
        training_set(rig, 45)


def test_stray_recordings_are_left_out_with_a_note(rig):
    record(rig, "a", "normal", count=2000, rate_hz=100.3)
    record(rig, "boot", "normal", rate_hz=10)
    record(rig, "b", "JB-1", width=9)
    record(rig, "narrow", None, width=3)
    dataset = training_set(rig, 45)
    assert dataset.layout.channels == CHANNELS[:9]
    assert {stretch.recording for stretch in dataset.stretches} == {"a", "b"}
    assert "10 Hz" in dataset.notes[0] and "mx, my, mz" in dataset.notes[1]


@pytest.mark.parametrize(
    ("ranges", "cause"),
    [
        ([], "no labels"),
        ([Range("a", 0, 44)], "as long as a window"),
        ([Range("b", 0, 90)], "arrived"),
    ],
)
def test_too_little_to_learn_from_is_named(rig, ranges, cause):
    record(rig, "a", None)
    if ranges:
        rig.labels.add("normal", ranges, "test")
    with pytest.raises(RigwatchError, match=cause):
        training_set(rig, 45)


def test_what_precedes_a_repair_is_flagged(rig):
    for name in ("z-first", "a-second", "m-third"):
        record(rig, name, "normal")
    rig.journal.add_repair("new belt", Range("a-second", 450, 900))
    flags = {(s.recording, s.start): s.repairs_since > 0 for s in training_set(rig, 45).stretches}
    assert flags == {
        ("z-first", 0): True,
        ("a-second", 0): True,
        ("a-second", 450): False,
        ("m-third", 0): False,
    }


def test_a_fault_with_no_window_does_not_block_training(rig):
    rig.labels.add("JB-1", [Range("lost", 0, 900)], "test")
    rig.labels.add("typo", [Range("a", 890, 910)], "test")
    record(rig, "a", "normal", count=905)
    rig.samples.add_batch(batch("a", 905, noise(5)))
    dataset = training_set(rig, 45)
    assert {stretch.label for stretch in dataset.stretches} == {"normal"}
    assert "JB-1 have not arrived" in dataset.notes[0] and "labelled typo" in dataset.notes[1]
