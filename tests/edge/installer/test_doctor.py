"""`doctor` and `record`, on pseudo-terminals and Mosquitto."""

import json
import os
import termios
import threading
import time
from contextlib import closing, contextmanager

import numpy as np
import pytest

from edge.installer import doctor
from edge.sensor import probe
from edge.sensor.port import Port
from firmware_protocol.channels import CHANNELS
from firmware_protocol.packets import encode_samples
from tests.support.broker import Mosquitto, free_port
from tests.support.klipper import CH340, Klipper, MoonrakerServer, plug, write_printer_cfg
from tests.support.rig import Wire, edge_command, edge_error
from tests.support.workspace import noise

SAMPLE = encode_samples(noise(1))
GARBLED = np.random.default_rng(0).bytes(44)


@pytest.fixture(scope="module")
def broker(tmp_path_factory):
    with Mosquitto(tmp_path_factory.mktemp("broker")) as running:
        yield running


@pytest.fixture(autouse=True)
def short_listening(monkeypatch, tmp_path):
    monkeypatch.setattr(doctor, "ROOT", tmp_path)
    monkeypatch.setattr(doctor, "SILENT_S", 0.5)
    monkeypatch.setattr(probe, "BAUDS", (115200, 9600))


@contextmanager
def sending(path, cycle, rate_hz=100, baud=None):
    """With `baud`, what it sends is garbled unless the port is set to that."""
    stop = threading.Event()

    def send():
        began, sent = time.monotonic(), 0
        while not stop.wait(began + sent / rate_hz - time.monotonic()):
            wire.play(cycle if baud in (None, wire.baud) else GARBLED)
            sent += 1

    with Wire(path) as wire:
        thread = threading.Thread(target=send)
        thread.start()
        try:
            yield wire
        finally:
            stop.set()
            thread.join()


def results(*arguments):
    status, printed = edge_command("doctor", "--json", *arguments)
    findings = json.loads(printed)
    assert status == any(finding["result"] != "ok" for finding in findings)
    return [finding["result"] for finding in findings], printed


@pytest.mark.parametrize(
    ("result", "fix", "stream"),
    [
        ("silent", "switched on", {"cycle": b""}),
        ("wrong-baud", "talks at 9600 baud", {"cycle": SAMPLE, "baud": termios.B9600}),
        ("wrong-baud", "its wiring", {"cycle": GARBLED}),
        ("wrong-rate", "`rigwatch-edge run` sets it", {"cycle": SAMPLE, "rate_hz": 20}),
        (
            "missing-channels",
            "mx, my, mz",
            {"cycle": encode_samples(noise(1)[:, :9], CHANNELS[:9])},
        ),
    ],
)
def test_each_sensor_problem_is_named_with_its_fix(tmp_path, broker, result, fix, stream):
    with sending(tmp_path / "tty", **stream) as wire:
        found, printed = results("--port", wire.path, "--broker", broker.address)
    assert found[0] == result and fix in printed


def test_a_real_ble_capture_is_named_as_such(tmp_path, broker, data):
    frames = (data / "witmotion/ble-20-byte.bin").read_bytes()
    with sending(tmp_path / "tty", frames[:400], rate_hz=20) as wire:
        assert results("--port", wire.path, "--broker", broker.address)[0] == ["ble-protocol", "ok"]


def test_a_busy_port_and_the_brokers_problems_are_told_apart(tmp_path):
    port = free_port()
    with Wire(tmp_path / "tty") as wire, closing(Port(str(wire.path), 115200)):
        arguments = ("--port", wire.path, "--broker", f"127.0.0.1:{port}")
        found, printed = results(*arguments)
        assert found == ["busy", "unreachable"] and f"process {os.getpid()}" in printed
        with Mosquitto(tmp_path, f"listener {port} 127.0.0.1\n", port):
            assert results(*arguments)[0] == ["busy", "login-refused"]


def test_it_finds_the_sensor_and_leaves_a_port_in_use_alone(tmp_path, broker, monkeypatch):
    monkeypatch.setattr(probe, "CANDIDATES", (f"{tmp_path}/ttyUSB*",))
    (tmp_path / "rig.toml").write_text(f"[sensor]\nport = '{tmp_path}/absent'")
    arguments = ("--config", tmp_path / "rig.toml", "--broker", broker.address)
    found, printed = results(*arguments)
    assert found == ["unplugged", "ok"] and "brltty" in printed

    with Wire(tmp_path / "ttyUSB0") as printer, sending(tmp_path / "ttyUSB1", SAMPLE) as sensor:
        # This test holds both, as the far end of a pseudo-terminal must.
        monkeypatch.setattr(doctor, "holders", lambda path: {1: "klippy"} if "USB0" in path else {})
        untouched = printer.baud
        found, printed = results(*arguments)
        assert found[0] == "moved" and f"--port {sensor.path}" in printed
        assert printer.baud == untouched != sensor.baud


def test_klippers_port_moonraker_and_the_addresses_are_checked(tmp_path, broker):
    write_printer_cfg(tmp_path, CH340)
    board = plug(tmp_path, 0, CH340)
    arguments = (
        "--config",
        tmp_path / "rig.toml",
        "--port",
        tmp_path / "absent",
        "--broker",
        broker.address,
    )
    with MoonrakerServer(Klipper(), api_key="hunter2") as moonraker:
        settings = f"[moonraker]\nurl = '{moonraker.url}'\n"
        (tmp_path / "rig.toml").write_text(settings)
        found, printed = results(*arguments)
        assert found[1:] == ["port-clash", "ok", "login-refused"] and f"serial: {board}" in printed
        addresses = "[notify]\nurls = ['json://127.0.0.1/hunter2', 'hunter2']"
        (tmp_path / "rig.toml").write_text(f"{settings}api_key = 'hunter2'\n{addresses}")
        found, printed = results(*arguments)
        assert found[3:] == ["ok", "ok", "bad-address"] and "hunter2" not in printed
    (tmp_path / "rig.toml").write_text(settings)
    assert results(*arguments)[0][-1] == "unreachable"


def test_record_saves_the_bytes_as_they_came_and_overwrites_nothing(tmp_path):
    with sending(tmp_path / "tty", SAMPLE) as wire:
        arguments = ("record", tmp_path / "out.bin", "--port", wire.path, "--seconds", 0.5)
        status, printed = edge_command(*arguments)
        saved = (tmp_path / "out.bin").read_bytes()
        assert "exists already" in edge_error(*arguments)
    assert (status, saved) == (0, SAMPLE * (len(saved) // 44))
    assert f"Saved {len(saved) // 44} samples of 12 channels" in printed
    assert (tmp_path / "out.bin").read_bytes() == saved


def test_record_leaves_no_empty_file(tmp_path):
    with Wire(tmp_path / "tty") as wire:
        line = edge_error("record", tmp_path / "out.bin", "--port", wire.path, "--seconds", 0.1)
    assert "silent" in line and not (tmp_path / "out.bin").exists()
