import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edge.sensor.accelerometer import RATE_HZ, Resampler
from edge.sensor.klipper_reader import subscription
from edge.shared.config import parse_config
from firmware_protocol.channels import ACCELERATION, to_units
from firmware_protocol.errors import RigwatchError

G = 9806.65


def rows(rate_hz, seconds=1.0, start_s=100.0):
    """Half a g at 96 Hz along x, a fan at 380 Hz along y, and gravity."""
    times = np.arange(0, seconds, 1 / rate_hz)
    waves = [G / 2 * np.sin(2 * np.pi * hertz * times) for hertz in (96, 380)]
    return np.stack([start_s + times, *waves, np.full_like(times, G)], axis=1)


@pytest.mark.parametrize("rate_hz", [1344, 1600 * 1.03, 3200 * 0.97, 4500])
def test_any_chip_gives_the_sweeps_on_klippers_clock_and_no_alias(rate_hz):
    (run,) = Resampler().add(rows(rate_hz, 1.2))
    second = to_units(run.counts, ACCELERATION)[: int(RATE_HZ)]
    spectrum = abs(np.fft.rfft(second[:, 0])) / (RATE_HZ / 2)
    assert spectrum.argmax() == 96 and spectrum[96] == pytest.approx(0.5, rel=0.03)
    assert second[:, 1].std() < 0.01 and np.allclose(second[:, 2], 1, atol=0.001)


@given(st.lists(st.integers(0, 3300), max_size=8))
def test_splitting_changes_nothing_and_only_a_long_hole_or_a_restart_is_a_gap(cuts):
    pieces = [rows(3200, 0.4), rows(3200, 0.3, 101), rows(3200, 0.3, 2)]
    whole = np.delete(np.concatenate(pieces), [50, 51, 400], axis=0)
    resampler = Resampler()
    runs = [run for part in np.split(whole, sorted(cuts)) for run in resampler.add(part)]
    expected = np.concatenate([run.counts for run in Resampler().add(whole)])
    assert sum(run.after_gap for run in runs) == 3
    np.testing.assert_allclose(np.concatenate([run.counts for run in runs]), expected, atol=1)


def test_the_request_names_the_chip_as_klipper_does():
    request = json.loads(subscription("lis3dh hotend"))
    assert (request["method"], request["params"]["sensor"]) == ("lis2dw/dump_lis2dw", "hotend")


@pytest.mark.parametrize("value", ['["adxl345"]', "3", '""', '"gcode"', '"adxl345 a b"'])
def test_nothing_but_a_chips_name_can_reach_klipper(value):
    with pytest.raises(RigwatchError, match="accelerometer"):
        parse_config(f"[moonraker]\n[sensor]\naccelerometer = {value}", "edge.toml")
