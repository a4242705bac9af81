import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from trainer.learning import context
from trainer.learning.sampling import balanced_subsample, folds

numbers = st.lists(st.integers(0, 4), min_size=1, max_size=60).map(
    lambda values: np.unique(values, return_inverse=True)[1]
)


@given(numbers, st.integers(5, 70))
def test_a_balanced_subsample_fills_its_limit_and_keeps_rare_states_whole(labels, limit):
    kept = balanced_subsample(labels, limit)
    counts = np.bincount(labels)
    assert len(set(kept)) == len(kept) == min(limit, len(labels))
    assert (np.bincount(labels[kept]) >= np.minimum(counts, limit // len(counts))).all()


@given(numbers, st.integers(1, 20))
def test_folds_keep_every_state_and_split_no_recording_of_a_state_that_has_several(labels, size):
    groups = np.arange(len(labels)) // size
    for learn, held in folds(labels, groups):
        assert set(labels[learn]) == set(labels)
        for state in set(labels[held]):
            seen, unseen = (set(groups[rows][labels[rows] == state]) for rows in (learn, held))
            assert len(seen | unseen) == 1 or not seen & unseen


@given(numbers, st.integers(1, 9))
def test_segments_hold_each_window_once_in_order_and_never_span_recordings(groups, longest):
    table = context.segments(groups, longest)
    before, after = context.successive_pairs(table)
    assert sorted(table[table >= 0]) == list(range(len(groups)))
    assert (before < after).all()
    assert (groups[before] == groups[after]).all()


def test_smoothing_drops_a_blip_and_keeps_a_lasting_change():
    seen = np.repeat([0, 1, 0, 1, 0], [20, 2, 20, 20, 1])
    table = context.segments(np.repeat([0, 1], [62, 1]))
    labels = context.smooth(np.eye(2)[seen] + 0.3, table).argmax(axis=1)
    assert np.bincount(context.runs(labels, table)).tolist() == [42, 20, 1]
    assert labels[[0, 42, 62]].tolist() == [0, 1, 0]
