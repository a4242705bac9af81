import json
import signal
import subprocess
import sys

import pytest
import serial
from click.testing import CliRunner

from firmware_protocol.errors import RigwatchError
from firmware_protocol.packets import CYCLE_BYTES
from trainer.cli.simulate import simulate


def invoke(*arguments):
    return CliRunner().invoke(simulate, [str(a) for a in arguments], catch_exceptions=False)


def capture(path, *arguments):
    invoke("--out", path, "--force", "--seed", 1, "--seconds", 20, *arguments)
    return path.read_bytes()


def test_a_fault_changes_a_capture_from_its_start_only(tmp_path):
    healthy = capture(tmp_path / "a")
    faulty = capture(tmp_path / "a", "--fault", "jb-3:0.5", "--after", "10s")
    assert len(healthy) == len(faulty) == 2000 * CYCLE_BYTES
    assert healthy[: 1000 * CYCLE_BYTES] == faulty[: 1000 * CYCLE_BYTES]
    assert healthy != faulty


def test_a_gcode_file_is_played_once_on_a_day_that_is_reported(tmp_path):
    (tmp_path / "wait.gcode").write_bytes("; 200 °C\nM117 Düse\nG4 S5".encode("cp1252"))
    options = ("--gcode", tmp_path / "wait.gcode", "--rate", 200, "--json")
    facts = json.loads(invoke("--out", tmp_path / "a", *options).output)
    invoke("--out", tmp_path / "b", "--seed", facts["seed"], *options)
    assert 1000 <= facts["samples"] <= 1200
    assert (tmp_path / "a").read_bytes() == (tmp_path / "b").read_bytes()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((), "exists"),
        (("--force", "--gcode", sys.executable), "not G-code"),
        (("--force", "--fault", "JB-3:lots"), "severity"),
        (("--force", "--fault", "belt"), "not a fault"),
        (("--force", "--fault", "SB-1", "--after", "1h"), "before the fault"),
    ],
)
def test_mistakes_are_named_and_cost_no_file(tmp_path, arguments, cause):
    (tmp_path / "a").write_text("mine")
    with pytest.raises(RigwatchError, match=cause):
        invoke("--out", tmp_path / "a", *arguments)
    assert (tmp_path / "a").read_text() == "mine"


def test_a_port_serves_until_it_is_stopped(tmp_path):
    link = tmp_path / "port"
    command = [sys.executable, "-m", "trainer", "simulate", "--port", link, "--speed", "20"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            assert b"Serving" in process.stdout.readline()
            with serial.Serial(str(link), timeout=60) as port:
                assert b"\x55\x51" in port.read(3 * CYCLE_BYTES)
        finally:
            process.send_signal(signal.SIGTERM)
    assert process.returncode == 0
    assert not link.is_symlink()
