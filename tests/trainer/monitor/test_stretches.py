import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainer.monitor import Stretch, pick_diverse, summarise
from trainer.monitor.stretches import count_windows, split


def stretch(recording, windows, label="normal", start=0):
    return Stretch(recording, start, np.zeros((windows * 10, 1), np.float32), label)


def ranges(stretches):
    return sorted(stretch.range for stretch in stretches)


def test_whole_recordings_are_held_out_whatever_their_order():
    stretches = [stretch(name, 100) for name in "abcdef"]
    parts = split(stretches, 10)
    assert (len(parts.training), len(parts.held), parts.by_time) == (4, 2, [])
    assert ranges(parts.final) == ranges(parts.training)
    assert ranges(split(stretches[::-1], 10).held) == ranges(parts.held)


def test_one_recording_is_split_in_time_and_scarce_labels_are_all_learned_in_the_end():
    parts = split([stretch("a", 10)], 10)
    assert [(s.start, len(s.samples)) for s in parts.training + parts.held] == [(0, 60), (70, 30)]
    assert parts.by_time == ["normal"]
    assert count_windows(parts.final, 10) == 10


@given(st.lists(st.tuples(st.sampled_from("abc"), st.integers(1, 90), st.sampled_from("xy"))))
def test_nothing_held_out_touches_what_is_learned_and_no_state_is_lost(plan):
    stretches = [stretch(*own, start=1000 * n) for n, own in enumerate(plan)]
    parts = split(stretches, 10)
    assert {s.label for s in parts.training} == {s.label for s in stretches}
    for held in ranges(parts.held):
        for learned in ranges(parts.training):
            apart = held.start > learned.stop or learned.start > held.stop
            assert apart or held.recording != learned.recording


def test_a_rare_state_is_picked_and_a_mere_change_of_heading_is_not():
    rng, channels = np.random.default_rng(0), ("ax", "yaw")
    pieces = rng.normal(size=(200, 1024, 2)).astype(np.float32)
    pieces[17, :, 0] *= 3
    pieces[40, :, 1] *= 100
    summaries = [summarise(piece, channels) for piece in pieces]
    assert pick_diverse(summaries, 2)[1] == 17
    assert sorted(pick_diverse([summaries[0]] * 3, 9)) == [0, 1, 2]
    assert pick_diverse([], 3) == []
