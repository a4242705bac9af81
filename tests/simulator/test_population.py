from dataclasses import replace

import numpy as np
import pytest

from firmware_protocol.errors import RigwatchError
from firmware_protocol.parts import FAULTS
from simulator import CHECKUP_GEOMETRY, FAMILIES, OTHER_FAULTS, Day, Printer, Simulation
from simulator.gcode import Modes, interpret
from simulator.sensing import to_sensor_axes
from simulator.toolpaths import toolpath


@pytest.fixture(scope="module")
def printers():
    return [Printer.draw(seed, family) for family in FAMILIES for seed in range(60)]


def test_the_population_spans_the_printers_that_people_own(printers):
    for field, low, high in (
        ("rod_length", 0.175, 0.443),
        ("platform_mass", 0.13, 0.75),
        ("resonance_hz", 20, 80),
        ("acceleration_mm_s2", 700, 35_000),
        ("clock_error", -0.025, 0.025),
    ):
        values = [getattr(printer, field) for printer in printers]
        assert min(values) < low < high < max(values), field
    assert {p.joint_kind for p in printers} == {"plain", "spring", "magnetic"}
    assert 0.5 < np.mean([p.shapers[0].hz > 0 for p in printers]) < 0.8


def test_many_healthy_printers_have_no_play_and_many_nearly_the_most(printers):
    loosest = np.array([max(printer.joint_play) for printer in printers])
    assert loosest.max() <= 30e-6
    assert min(np.mean(loosest < 5e-6), np.mean(loosest > 22e-6)) > 0.15


def test_sensors_point_every_way(printers):
    ups = np.array([to_sensor_axes(printer, Day.draw(0))[:, 2] for printer in printers])
    oblique = ups[np.abs(ups).max(axis=1) < 0.95]
    assert len(oblique) > 0.3 * len(ups)
    assert len(np.unique(np.sign(oblique), axis=0)) == 8


def test_every_printer_reaches_past_its_bed(printers):
    for printer in printers:
        assert printer.geometry.radius_mm < printer.reach_mm
        assert printer.reach_mm / 1000 + printer.delta_radius < printer.rod_length
        if printer.family == "kossel":
            assert printer.geometry.radius_mm >= CHECKUP_GEOMETRY.radius_mm
            assert printer.geometry.height_mm >= CHECKUP_GEOMETRY.height_mm


def test_an_unknown_family_is_named():
    with pytest.raises(RigwatchError, match=r"'ender' is not a family.*v400"):
        Printer.draw(0, "ender")


def test_a_disturbed_day_is_the_plain_day_with_knocks_or_a_neighbour():
    days = [Day.draw(seed, disturbed=True) for seed in range(200)]
    for day in days:
        assert replace(day, knocks_per_minute=0, neighbour_m_s2=0) == Day.draw(day.seed)
    assert np.mean([day.knocks_per_minute > 0 for day in days]) == pytest.approx(0.35, abs=0.1)
    assert np.mean([day.neighbour_m_s2 > 0 for day in days]) == pytest.approx(0.35, abs=0.1)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_printer_with_any_fault_comes_to_rest_after_a_print(family):
    for seed, fault in enumerate(FAULTS + OTHER_FAULTS):
        printer = replace(Printer.draw(seed, family), fan_imbalance=(0, 0))
        run = Simulation(printer, Day.draw(seed), toolpath(printer, seed, 3), faults={fault: 2})
        printing = run.read(round(run.remaining_s * 100))
        run.set_faults({})
        resting = run.read(600)[-100:]
        assert resting[:, :3].std(axis=0).max() < min(40, printing[:, :3].std(axis=0).max())
        assert np.linalg.norm(resting[:, :3].mean(axis=0)) == pytest.approx(2048, rel=0.12)


def test_toolpaths_stay_on_the_bed_keep_to_the_pace_and_last_as_asked(printers):
    shares = []
    for seed, printer in enumerate(printers[::4]):
        gcode = toolpath(printer, seed, 60)
        moves, _ = interpret(gcode, Modes.at_start(printer))
        assert np.hypot(*moves["end"][:, :2].T).max() <= printer.bed_radius_mm
        assert moves["acceleration"].max() <= printer.acceleration_mm_s2
        assert moves["dwell_s"].max() < 0.5
        shares.append(Simulation(printer, Day.draw(0), gcode).remaining_s / 60)
    assert 0.8 < min(shares) < max(shares) < 2
    assert np.median(shares) < 1.15
