import contextlib
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from firmware_protocol.errors import RigwatchError
from simulator import Printer
from simulator.gcode import Modes, interpret
from simulator.planner import Planner
from simulator.shapers import LEAD_TICKS, SHAPER_TYPES, Shaper

PRINTER = replace(
    Printer.draw(0),
    bed_radius_mm=110.0,
    height_mm=300.0,
    rod_length=0.28,
    delta_radius=0.14,
    max_velocity_mm_s=300.0,
    acceleration_mm_s2=1000.0,
    corner_speed_mm_s=5.0,
    minimum_cruise_ratio=0.0,
    shapers=(Shaper(), Shaper()),
)


def moves_of(gcode):
    return interpret(gcode, Modes.at_start(PRINTER))[0][:-1]


def planned(gcode, speed_factor=1.0, loop=False):
    planner = Planner(PRINTER, speed_factor, 0.001)
    planner.queue(gcode, loop)
    return planner


def duration_s(gcode, **options):
    planner = planned(gcode, **options)
    return planner.remaining_s - planner.lead_s


def path_mm(gcode):
    planner = planned(gcode)
    return planner.advance(round(planner.remaining_s * 1000) + 5)["position"][LEAD_TICKS:] * 1000


@pytest.mark.parametrize(
    ("gcode", "end"),
    [
        ("G1 X10 Y-5 Z20", (10, -5, 20)),
        ("n7 g01x10y.5 (X99) z20 ; X77", (10, 0.5, 20)),
        ("G1 X10 Z20\nG91\nG0 X5 Z1\nG90\nG1 Y2", (15, 2, 21)),
        ("G1 X1\rG1 Y2\r\nMY_MACRO X=9 ; é\nG1 Z3 F{travel}", (1, 2, 3)),
        ("G20\nG1 X1 Z2", (25.4, 0, 50.8)),
        ("G1 X10\nG92 X0\nG1 X5", (15, 0, 300)),
        ("G1 X10 Z5\nG28", (0, 0, 300)),
        ("SAVE_GCODE_STATE\nG91\nRESTORE_GCODE_STATE\nG1 X3 Z9", (3, 0, 9)),
        ("G1 X3\nM117 G1 X50\nG29\nG92.1\nT0\nM220 B", (3, 0, 300)),
    ],
)
def test_moves_end_where_the_firmware_would_put_them(gcode, end):
    assert moves_of(gcode)["end"][-1] == pytest.approx(end)


@pytest.mark.parametrize(
    ("arc", "middle"),
    [
        ("G3 X-20 Y0 I-20", (0, 20)),
        ("G2 X-20 Y0 I-20", (0, -20)),
        ("G3 X0 Y20 R20", (14.14, 14.14)),
        ("G2 X0 Y20 R-20", (-14.14, -14.14)),
        ("G2 I-20", (-20, 0)),
    ],
)
def test_arcs_keep_their_radius_and_go_the_right_way(arc, middle):
    points = moves_of(f"G1 X20 Y0\n{arc}")["end"][:, :2]
    assert np.hypot(*points.T) == pytest.approx(20)
    assert math.dist(points[len(points) // 2], middle) < 1


def test_a_slicers_settings_ride_with_the_moves():
    moves = moves_of(
        "M204 P500 T900\nM106 S127.5\nM104 S200\nG1 X10 E1 F600\nM204 S700\nM204 P200\n"
        "G1 X0\nG1 E-3 F1200"
    )
    assert moves["acceleration"][:2].tolist() == [500, 700]
    assert moves["filament_mm_s"].tolist() == [1, 0, -20]
    assert (moves["fan"][0], moves["hotend_c"][0], moves["dwell_s"][2]) == (0.5, 200, 0.2)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("G1 X150", "reach"),
        ("G1 Z-5", "reach"),
        ("G1 X1 F0", "feed rate"),
        ("G2 X5", "centre"),
        ("G4 S-1", "wait"),
        ("G18", "plane"),
        ("M204 S0", "acceleration"),
        ("SET_VELOCITY_LIMIT VELOCITY=fast", "VELOCITY"),
        ("SET_VELOCITY_LIMIT MINIMUM_CRUISE_RATIO=1", "below 1"),
        ("SET_INPUT_SHAPER SHAPER_TYPE=smooth", "not a type of shaper"),
        ("SET_INPUT_SHAPER SHAPER_FREQ_X=2", "2 Hz"),
    ],
)
def test_impossible_lines_are_named(line, cause):
    with pytest.raises(RigwatchError, match=f"line 2: .*{cause}"):
        moves_of(f"G28\n{line}")


NUMBERS = st.sampled_from(["0", "1", "-1", "20", ".001", "", "9" * 400])
WORDS = st.lists(st.tuples(st.sampled_from("XYZEFIJRSP"), NUMBERS).map("".join), max_size=4)
CODES = st.sampled_from(["G1", "G2", "G3", "G4", "G91", "G92", "M106", "M109", "M204", "M220"])


@given(st.lists(st.tuples(CODES, WORDS).map(lambda line: " ".join([line[0], *line[1]]))))
def test_any_program_is_refused_or_gives_finite_commands(lines):
    with contextlib.suppress(RigwatchError):
        commands = planned("\n".join(lines)).advance(300)
        assert np.isfinite(commands.view(np.float64)).all()


@given(st.text("GMXYZNF012.-+ ;()=_é\n\r", max_size=40))
def test_any_text_is_refused_or_gives_finite_commands(text):
    with contextlib.suppress(RigwatchError):
        assert np.isfinite(planned(text).advance(150).view(np.float64)).all()


def test_a_move_takes_the_time_of_its_trapezoid():
    assert duration_s("G1 X100 F6000") == pytest.approx(1.1)
    assert duration_s("G1 X50 F6000\nG1 X100") == pytest.approx(1.1)
    assert duration_s("G1 X100 F6000\nG4 P250", speed_factor=2) == pytest.approx(0.95)
    assert duration_s("G1 X1 F6000") == pytest.approx(2 * math.sqrt(1 / 1000))
    assert duration_s("SET_VELOCITY_LIMIT VELOCITY=50 ACCEL=500\nG1 X100 F6000") == pytest.approx(
        2.1
    )


@pytest.mark.parametrize("moves", ["G1 X4", "G1 X1\nG1 X2\nG1 X3\nG1 X4"])
def test_a_short_stroke_cruises_for_the_minimum_share_of_its_length(moves):
    speed = math.sqrt(1000 * 2)
    gcode = f"SET_VELOCITY_LIMIT MINIMUM_CRUISE_RATIO=0.5\nG1 F6000\n{moves}"
    assert duration_s(gcode) == pytest.approx(2 * speed / 1000 + 2 / speed)


def test_thousands_of_tiny_strokes_keep_their_timing():
    hertz = np.linspace(12, 96, 4000)
    strokes = (-1) ** np.arange(4000) * 60 * hertz / (4 * hertz) ** 2
    gcode = "".join(
        f"M204 S{60 * f:.4f}\nG1 X{x:.8f}\n" for f, x in zip(hertz, strokes, strict=True)
    )
    assert duration_s(f"G91\nG1 F6000\n{gcode}") == pytest.approx((0.5 / hertz).sum(), abs=1e-3)


@pytest.mark.parametrize("kind", SHAPER_TYPES)
def test_a_shaper_cancels_ringing_at_its_frequency_on_its_own_axis(kind):
    def ringing(path):
        pole = math.tau * 40 * complex(0.1, math.sqrt(0.99))
        times = np.arange(len(path) - 2) / 1000
        return abs(np.exp(pole * times) @ np.diff(path[:, 0], 2).round(10))

    stroke = "G4 P100\nG91\nG1 X0.1 Y0.1 Z-0.1 F6000\nG4 P100"
    plain = path_mm(f"SET_INPUT_SHAPER SHAPER_FREQ_X=0\n{stroke}")
    shaped = path_mm(f"SET_INPUT_SHAPER SHAPER_TYPE={kind} SHAPER_FREQ_X=40\n{stroke}")
    assert ringing(shaped) < 0.1 * ringing(plain)
    assert np.array_equal(shaped[:, 1:], plain[:, 1:])
    assert shaped[:, 0].mean() == pytest.approx(plain[:, 0].mean())


def test_a_shaper_changes_in_mid_program_without_a_jump():
    stroke = "G1 X5 F6000\nG1 X0\n"
    gcode = f"SET_INPUT_SHAPER SHAPER_TYPE_X=3hump_ei SHAPER_FREQ_X=10\n{stroke}"
    path = path_mm(f"{gcode}SET_INPUT_SHAPER SHAPER_FREQ_X=0\n{stroke}")[:, 0]
    assert path[:650].max() < 4.5 < path[650:].max()
    assert np.abs(np.diff(path, 2)).max() * 1e6 < 1001


def test_start_gcode_draws_its_purge_line_at_the_rim():
    gcode = (
        "PRINT_START BED=60\nM190 S60\nM109 S200 T0\nG28\nM420 S1\nG1 X-113 Y0 Z0.4 F3000\n"
        "G92 E0\nG3 X0 Y-113 I113 Z0.3 E40 F900\nG1 E38.5 F1800\nG0 Z5"
    )
    moves = moves_of(gcode)
    purged = moves["end"][moves["filament_mm_s"] > 0]
    assert np.hypot(purged[:, 0], purged[:, 1]) == pytest.approx([113] * 177)


def test_speed_acceleration_and_cornering_keep_their_limits():
    path = path_mm("G1 X50 F6000\nG1 Y50")
    speed = np.linalg.norm(np.diff(path, axis=0), axis=1) * 1000
    assert path[-1] == pytest.approx((50, 50, 300))
    assert speed.max() == pytest.approx(100)
    assert np.abs(np.diff(speed)).max() < 2.5
    assert speed[200:-200].min() == pytest.approx(5, abs=1.5)


def test_a_loop_repeats_until_something_else_is_queued():
    planner = planned("G1 X10 F6000\nG1 X0", loop=True)
    assert np.ptp(planner.advance(5000)["position"][-500:, 0]) == pytest.approx(0.01, rel=0.01)
    planner.queue("G1 Y7")
    assert planner.advance(2000)["position"][-1] == pytest.approx((0, 0.007, 0.3))
    assert planner.remaining_s == 0
    assert len(planned("G90", loop=True).advance(10)) == 10
