import numpy as np
import pytest

from firmware_protocol.errors import RigwatchError
from trainer.recordings import read_file, summary, table

ROWS = np.arange(240)
NOISE = np.random.default_rng(0).normal([0, 0, 1], 0.01, (len(ROWS), 3))


def write(folder, heading, cells, times=ROWS / 40, offsets=0, channels="ax,ay,az"):
    values = NOISE + np.outer(np.broadcast_to(offsets, ROWS.shape), [0.3, 0, 0])
    rows = (
        f"{time:.3f},{cell},{x:.4f},{y:.4f},{z:.4f}"
        for time, cell, (x, y, z) in zip(times, cells, values, strict=True)
    )
    (folder / "log.csv").write_text("\n".join([f"time,{heading},{channels}", *rows]), "utf-8")
    return folder / "log.csv"


def sizes(path):
    return {name: part["samples"] for name, part in summary(path)["by_sensor"].items()}


@pytest.mark.parametrize("heading", ["Device name设备名称", "Gerät", "装置", "id", "label", ""])
def test_alternating_names_are_sensors_whatever_the_heading(tmp_path, heading):
    path = write(tmp_path, heading, np.array(["left", "right"])[ROWS % 2])
    assert sizes(path) == {"left": 120, "right": 120}
    assert read_file(path, sensor="left").rate_hz == 20
    with pytest.raises(RigwatchError, match=f"left, right.*{heading}.*never merged"):
        read_file(path)


def test_sensors_that_come_in_bursts(tmp_path):
    turn = ROWS // 8 % 2
    assert sizes(write(tmp_path, "Gerät", np.array(["a", "b"])[turn], offsets=turn)) == {
        "a": 120,
        "b": 120,
    }


@pytest.mark.parametrize("channels", ["ax,ay,az", "u,v,w"])
@pytest.mark.parametrize("sign", [{"times": ROWS // 3 / 20}, {"offsets": ROWS % 3}])
def test_numbered_sensors(tmp_path, channels, sign):
    path = write(tmp_path, "node", ROWS % 3, channels=channels, **sign)
    assert sizes(path) == {"0": 80, "1": 80, "2": 80}


@pytest.mark.parametrize("heading", ["sensor", "Gerät"])
def test_a_second_sensor_that_starts_late(tmp_path, monkeypatch, heading):
    monkeypatch.setattr(table, "_BLOCK_CHARS", 1000)
    path = write(tmp_path, heading, np.where((ROWS >= 200) & (ROWS % 2), "b", "a"))
    assert sizes(path) == {"a": 220, "b": 20}


@pytest.mark.parametrize(
    ("cells", "offsets"),
    [
        (np.array(["idle", "moving"])[ROWS // 60 % 2], ROWS // 60 % 2),
        (np.array(["up", "down"])[ROWS // 10 % 2], 0),
        (ROWS % 4, 0),
        (np.random.default_rng(1).integers(0, 2, len(ROWS)), 0),
        (np.where(ROWS % 9, "", np.array(["a", "b"])[ROWS % 2]), 0),
    ],
    ids=["state", "direction", "counter", "flag", "remarks"],
)
def test_other_columns_of_few_values_are_not_sensors(tmp_path, cells, offsets):
    assert summary(write(tmp_path, "extra", cells, offsets=offsets))["samples"] == len(ROWS)


def test_sensors_that_no_column_names_are_refused(tmp_path):
    with pytest.raises(RigwatchError, match="as if from 2 sensors"):
        summary(write(tmp_path, "Device name", [""] * len(ROWS), offsets=ROWS % 2 * 3))
    with pytest.raises(RigwatchError, match="as if from 3 sensors"):
        summary(write(tmp_path, "roll", ROWS % 3 * 50.5))


def test_vibration_and_a_wrapping_angle_are_one_sensor(tmp_path):
    path = write(tmp_path, "yaw", ROWS % 2 * 360.0 - 180, offsets=9 * np.sin(ROWS * np.pi / 2))
    assert summary(path)["samples"] == len(ROWS)


@pytest.mark.parametrize("seed", range(10))
def test_a_channel_that_flickers_between_two_counts_is_one_sensor(tmp_path, seed):
    flicker = np.random.default_rng(seed).integers(0, 2, len(ROWS))
    assert summary(write(tmp_path, "mx", flicker))["samples"] == len(ROWS)
