"""The check-up, as plain G-code and as the macro, through the real Klipper's batch mode.

python -m tests.live.klipper_batch PYTHON KLIPPER DELTAS.csv

PYTHON and KLIPPER are as for tests.live.moonraker. Each row of DELTAS.csv is a printer: model,
max_accel, max_velocity, square_corner_velocity, arm_length, and freq_x, freq_y, type_x and type_y
of its shaper. The delta radius is taken as half the arm.
"""

import csv
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from edge.installer.klipper_macros import macros_text
from edge.shared.klipper_files import limits_in
from firmware_protocol.checkup import (
    PERIOD_S,
    STROKES,
    Geometry,
    checkup_gcode,
    sweep_cycles_hz,
)
from tests.live.moonraker import TOWER, klippy_command

PRINTER = """
[include rigwatch.cfg]
[mcu]
serial: unused
[printer]
kinematics: delta
max_velocity: {max_velocity}
max_accel: {max_accel}
square_corner_velocity: {square_corner_velocity}
delta_radius: {radius}
"""
SHAPER = """
[input_shaper]
shaper_freq_x: {freq_x}
shaper_freq_y: {freq_y}
shaper_type_x: {type_x}
shaper_type_y: {type_y}
"""
REPORT = """
[gcode_macro REPORT]
gcode:
  {action_respond_info("limits %s %s" % (
    printer.toolhead.max_accel, printer.toolhead.minimum_cruise_ratio))}
  SET_INPUT_SHAPER
"""


def write_config(row, folder):
    # Klipper has no zero_zv, which is one vendor's addition.
    row = {k: v.partition(" ")[0].replace("zero_", "") for k, v in row.items()}
    text = PRINTER.format(**row, radius=float(row["arm_length"]) / 2) + REPORT
    for pin, name in enumerate("abc", 1):
        text += TOWER.format(name=name, pin=pin).replace("250", row["arm_length"])
    (folder / "printer.cfg").write_text(text + SHAPER.format(**row) * bool(row["freq_x"]))
    return folder / "printer.cfg"


def planned(python, source, config, gcode):
    """The moves after homing and the descent, having checked that the limits are as before."""
    folder = config.parent
    (folder / "in.gcode").write_text(f"REPORT\n{gcode}\nREPORT\n")
    (folder / "klippy.log").unlink(missing_ok=True)
    command = [*klippy_command(python, source, folder, config), "-i", folder / "in.gcode"]
    done = subprocess.run(command, capture_output=True, text=True)
    log = (folder / "klippy.log").read_text()
    assert done.returncode == 0, log[-2000:] + done.stderr
    _, before, after = re.split(r"(?m)^(?=limits )", log)
    for pattern in (r"limits .*", r"shaper_freq_x:\S+", r"shaper_freq_y:\S+"):
        assert re.findall(pattern, before)[:1] == re.findall(pattern, after)[:1], pattern
    moves = np.array(json.loads((folder / "moves").read_text()))
    return moves[moves[:, 9] == 0]


def timing(moves):
    """The largest error of a period, and the time from the first stroke to the last."""
    each_pattern = 2 * len(STROKES)
    first = moves[0, 7:]
    starts = moves[np.isclose(moves[:, 7:], first).all(1), 0]
    assert len(starts) == 7 and len(moves) > 7 * each_pattern
    return abs(np.diff(starts) - PERIOD_S).max(), moves[-1, :4].sum() - moves[0, 0]


def harshness(moves):
    """Of the first sweep: its peak acceleration, and for each hertz its peak and its amplitude."""
    sweep = moves[2 * len(STROKES) + 1 :]
    edges = (sweep[:, :1] + np.cumsum(np.c_[0 * sweep[:, 0], sweep[:, 1:4]], 1))[:, :3].ravel()
    along = np.sign(sweep[:, 7:9] @ sweep[0, 7:9]) * sweep[:, 12]
    levels = np.c_[along, 0 * along, -along].ravel()
    at_s, peaks, amplitudes = sweep[0, 0], [], []
    for hertz in sweep_cycles_hz()[:-1]:
        phase = (np.arange(600) + 0.5) / 600
        cycle = levels[np.searchsorted(np.maximum.accumulate(edges), at_s + phase / hertz) - 1]
        peaks.append(abs(cycle).max())
        amplitudes.append(2 * abs(np.mean(cycle * np.exp(2j * np.pi * phase))) / hertz)
        at_s += 1 / hertz
    return max(peaks), np.median(np.divide(peaks, sweep_cycles_hz()[:-1])), np.median(amplitudes)


def main(python, source, deltas):
    for row in csv.DictReader(Path(deltas).read_text().splitlines()):
        with tempfile.TemporaryDirectory() as made:
            config = write_config(row, Path(made))
            macros = config.with_name("rigwatch.cfg")
            macros.write_text("")
            geometry = Geometry(100, 300, min(float(row["max_velocity"]), 100))
            plain = planned(python, source, config, checkup_gcode(geometry, limits_in(config)))
            macros.write_text(macros_text())
            moves = planned(python, source, config, "RIGWATCH_CHECKUP")
        np.testing.assert_allclose(moves[:, 1:4], plain[:, 1:4], atol=1e-5)
        error_s, length_s = timing(moves)
        print(
            f"{row['model']}, {row['max_accel']} mm/s², {row['max_velocity']} mm/s: period within "
            f"{1000 * error_s:.2f} ms, {length_s:.2f} s from the first stroke to the last; "
            "sweeps reach {:.0f} mm/s², {:.1f} a hertz, amplitude {:.1f}".format(*harshness(moves)),
            flush=True,
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
