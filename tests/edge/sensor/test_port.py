import errno
import os
import queue
import termios
from contextlib import closing

import pytest
import serial

from edge.sensor import port as ports
from edge.sensor.port import Port, PortError
from edge.sensor.reader import Reader, ReadSchedule
from edge.shared.config import SensorSettings
from firmware_protocol.packets import encode_samples
from tests.support.rig import Wire
from tests.support.workspace import noise


@pytest.fixture
def wire(tmp_path):
    with Wire(tmp_path / "tty") as plugged:
        yield plugged


def problem_of(path):
    with pytest.raises(PortError) as raised:
        Port(str(path), 115200)
    return raised.value.condition.name


def test_a_second_reader_is_turned_away(wire):
    with closing(Port(str(wire.path), 115200)):
        assert problem_of(wire.path) == "busy"


def test_what_is_no_port_is_refused(tmp_path):
    (tmp_path / "capture").write_bytes(b"x")
    paths = (tmp_path / "capture", tmp_path / "absent", tmp_path, os.devnull)
    assert {problem_of(path) for path in paths} == {"unplugged"}


@pytest.mark.parametrize(
    ("error", "name"),
    [
        (serial.SerialException(errno.EACCES, "denied"), "no-permission"),
        (OSError(errno.EBUSY, "busy"), "busy"),
        (termios.error(errno.EIO, "flush failed"), "unplugged"),
    ],
)
def test_each_kind_of_error_from_pyserial_is_named(wire, monkeypatch, error, name):
    def refuse(*_, **__):
        raise error

    monkeypatch.setattr(serial, "Serial", refuse)
    assert problem_of(wire.path) == name


def until(readings, wanted):
    taken = [readings.get(timeout=60)]
    while not wanted(taken[-1]):
        taken.append(readings.get(timeout=60))
    return taken


@pytest.mark.parametrize("schedule", [None, ReadSchedule(45, 45, 0.001)])
def test_a_device_that_returns_under_another_number_is_found_again(tmp_path, monkeypatch, schedule):
    monkeypatch.setattr(ports, "STABLE_NAMES", tmp_path)
    readings, counts = queue.Queue(), noise(20)
    with Wire(tmp_path / "usb-0:1.3") as wire, Wire(tmp_path / "spare") as spare:
        number = wire.path.resolve()
        reader = Reader(SensorSettings(port=str(number)), readings.put)
        reader.schedule = schedule
        reader.start()
        wire.play(encode_samples(counts[:10])[:-5])
        until(readings, lambda reading: reading.counters.samples == 9)
        spare.path.replace(wire.path.with_name("next"))
        wire.unplug()
        assert until(readings, lambda r: r.port_problem)[-1].port_problem.name == "unplugged"
        wire.path.with_name("next").replace(wire.path)
        assert wire.path.resolve() != number
        until(readings, lambda reading: not reading.port_problem)
        spare.play(encode_samples(counts[10:]))
        runs = [run for r in until(readings, lambda r: r.counters.samples == 19) for run in r.runs]
        reader.stop()
        wire.path.replace(spare.path)
    assert runs[0].after_gap
    assert [row for run in runs for row in run.counts.tolist()] == counts[10:].tolist()
