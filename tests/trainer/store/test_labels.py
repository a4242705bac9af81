import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_protocol.errors import RigwatchError
from firmware_protocol.messages import Range
from tests.support.workspace import new_rig
from trainer.store.labels import REPAIR

steps = st.lists(
    st.none() | st.tuples(st.sampled_from("xyz"), st.integers(0, 20), st.integers(1, 10)),
    max_size=10,
)


@given(steps)
def test_later_labels_win_and_undo_uncovers_earlier_ones(tmp_path_factory, steps):
    labels = new_rig(tmp_path_factory.mktemp("w")).labels
    stack = []
    for step in steps:
        if step is not None:
            labels.add(step[0], [Range("r", step[1], step[1] + step[2])], "test")
            stack.append(step)
        elif stack:
            assert labels.undo().state == stack.pop()[0]
    expected = {index: state for state, at, size in stack for index in range(at, at + size)}
    found = [
        (index, state)
        for state, ranges in labels.by_state().items()
        for part in ranges
        for index in range(part.start, part.stop)
    ]
    assert sorted(found) == sorted(expected.items())


def test_a_state_has_one_spelling(tmp_path):
    labels = new_rig(tmp_path).labels
    for start, name in enumerate([" Normal", "jb-3", "Loose hotend", "loose HOTEND"]):
        labels.add(name, [Range("r", start, start + 1)], "test")
    assert list(labels.by_state()) == ["JB-3", "Loose hotend", "normal"]


@pytest.mark.parametrize(
    "name", ["", " ", "Unknown", "idle", "JB-13", "sb1", "a\nb", "x" * 65, "\udcff"]
)
def test_names_that_cannot_be_states_are_refused(tmp_path, name):
    with pytest.raises(RigwatchError, match="cannot name a state"):
        new_rig(tmp_path).labels.add(name, [Range("r", 0, 1)], "test")


def test_undoing_a_baseline_takes_its_repair_back(tmp_path):
    rig = new_rig(tmp_path)
    for note in ("belt", "mistake"):
        rig.journal.add_repair(note, Range(note, 0, 9))
        rig.labels.add("normal", [Range(note, 0, 9)], REPAIR)
    rig.labels.undo()
    assert [repair.note for repair in rig.journal.repairs()] == ["belt"]


def test_composed_and_decomposed_accents_name_one_state(tmp_path):
    rig = new_rig(tmp_path)
    composed, decomposed = "us\u00e9", "use\u0301"
    rig.labels.add(decomposed, [Range("r", 0, 10)], "test")
    rig.labels.add(composed, [Range("r", 10, 20)], "test")
    # Version 0.1.0 stored a name as it was typed.
    stored = '[{"recording":"r","start":20,"stop":30}]'
    rig.workspace.database.execute(
        "INSERT INTO labels VALUES (NULL, ?, ?, ?, 'test', 0, NULL)",
        rig.name,
        decomposed.upper(),
        stored,
    )
    assert rig.labels.by_state() == {composed: [Range("r", 0, 30)]}
    assert rig.labels.state_name(decomposed.upper()) == composed


def test_a_rig_that_already_has_a_state_named_healthy_keeps_it(tmp_path):
    rig = new_rig(tmp_path)
    assert rig.labels.state_name(" Healthy") == "normal"
    rig.workspace.database.execute(
        "INSERT INTO labels VALUES (NULL, ?, 'healthy', ?, 'test', 0, NULL)",
        rig.name,
        '[{"recording":"r","start":0,"stop":10}]',
    )
    rig.labels.add("Healthy", [Range("r", 10, 20)], "test")
    assert rig.labels.by_state() == {"healthy": [Range("r", 0, 20)]}
