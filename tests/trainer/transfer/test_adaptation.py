from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from firmware_protocol.channels import CHANNELS, to_units
from firmware_protocol.errors import RigwatchError
from simulator import PAPER_MOTION
from tests.support.printer import checkup_counts, print_counts
from trainer.monitor import Stretch
from trainer.transfer import adaptation, printers
from trainer.transfer.adaptation import AdaptationSettings, adapt
from trainer.transfer.augmentation import FaultFilter

STATES = ("normal", "SB-1", "JB-3")
OTHER = AdaptationSettings(channels=CHANNELS[:6], rate_hz=100, window=45, same_machine=False)
SAME = replace(OTHER, same_machine=True)


@pytest.fixture(autouse=True)
def fewer_pieces(monkeypatch):
    monkeypatch.setattr(adaptation, "PIECES_PER_STATE", 4)


@cache
def checkup(state, printer, day=0):
    counts = checkup_counts(state, day + 10 * printer + STATES.index(state), printer)
    return Stretch(f"{state} of {printer}, {day}", 0, to_units(counts)[:, :6], state)


@cache
def circle(state, printer=1, day=5):
    counts = print_counts(state, day, printer, gcode=PAPER_MOTION, seconds=50)
    return Stretch(f"{state} circle {day}", 0, to_units(counts)[1000:, :6], state)


def source():
    return [checkup(state, 1) for state in STATES]


def unlabelled(*stretches):
    return [replace(stretch, label=None) for stretch in stretches]


def test_a_fault_filter_puts_a_faults_coupling_on_another_recording():
    rng = np.random.default_rng(0)
    healthy, mixing = rng.normal(size=(300, 2, 45)), np.array([[2, 1], [1, 2]])
    other = Stretch("other", 0, rng.normal(5, 1, (4000, 2)).astype(np.float32), None)
    filtered = FaultFilter(healthy, mixing @ healthy)(other).samples
    np.testing.assert_allclose(filtered - 5, (other.samples - 5) @ mixing, atol=0.1)


def test_a_fault_that_starts_within_a_recording_stays_out_of_the_new_baseline():
    parts = [checkup("normal", 0), circle("normal", 0), checkup("JB-3", 0)]
    target = Stretch("day", 1000, np.concatenate([part.samples for part in parts]), None)
    adapted = printers.adapt(source(), [target], OTHER)
    assert [each.label for each in adapted.pseudo_labelled] == ["normal", "JB-3"]
    new = [stretch for stretch in adapted.stretches if not stretch.repairs_since]
    assert sum(len(stretch.samples) for stretch in new) == len(target.samples)
    assert [each.range for each in new if each.label] == [adapted.pseudo_labelled[0].range]


def test_a_printer_keeps_its_baseline_whatever_the_new_recordings_hold():
    adapted = printers.adapt(source(), unlabelled(checkup("SB-1", 1, 100)), SAME)
    assert [each.label for each in adapted.pseudo_labelled] == ["SB-1"]
    assert [each.label for each in adapted.stretches] == [*STATES, None]


def test_a_new_printer_that_looks_loose_makes_no_model_unless_the_owner_vouches():
    loose = Stretch("new", 0, to_units(checkup_counts("SB-2", 5, severity=2))[:, :6], None)
    with pytest.raises(RigwatchError, match=r"no new check-up looks healthy.*belt of tower B"):
        printers.adapt(source(), [loose], OTHER)
    vouched = printers.adapt(source(), [replace(loose, label="normal")], OTHER)
    assert {each.label for each in vouched.pseudo_labelled} == {"normal"}


def test_a_circle_does_not_show_how_the_sensor_sits_so_no_tower_is_guessed():
    target = unlabelled(circle("normal", 0))
    with pytest.raises(RigwatchError, match="no new recording holds a check-up"):
        printers.adapt(source(), target, OTHER)
    with pytest.raises(RigwatchError, match="no new recording holds a check-up"):
        adapt([circle(state) for state in STATES], target, OTHER)


def test_without_checkups_a_healthy_target_stays_healthy_and_the_faults_are_transferred():
    known, target = [circle(s) for s in STATES[:2]], unlabelled(circle("normal", day=6))
    assert printers.adapt(known, target, SAME) is None
    adapted = adapt(known, target, SAME)
    assert {each.label for each in adapted.pseudo_labelled} == {"normal"}
    assert {stretch.label for stretch in adapted.stretches if stretch.augmented} == {"SB-1"}


def test_another_kind_of_machine_is_too_far_apart():
    hum = np.sin(np.outer(np.arange(3000), np.linspace(0.1, 0.6, 6)), dtype=np.float32)
    with pytest.raises(RigwatchError, match="too far apart: the distance"):
        adapt([circle(state) for state in STATES], [Stretch("pump", 0, hum, None)], SAME)


def test_one_state_is_nothing_to_transfer():
    with pytest.raises(RigwatchError, match="one state only"):
        adapt([circle("normal")], unlabelled(circle("normal", day=6)), SAME)
